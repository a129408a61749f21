#pragma once
// stokerd links no MPI, so that it runs where there is none, and with whichever a site has.

#include <string>

struct MpiCalls;

namespace stoker::cluster {

struct MpiModule {
  const MpiCalls* calls = nullptr;
  /// The library's name, version and path.
  std::string description;
  /// Of the module, unless it is one of those for the common ABIs.
  std::string linked_path{};
};

/// Takes the module that STOKER_MPI_MODULE names. Without that, it takes the first that loads and
/// suits the launcher: the one that was built against the site's library, or else one of those for
/// the common ABIs, with a library that it finds. Throws ServiceError, which has each one's fault.
MpiModule load_mpi();

}  // namespace stoker::cluster
