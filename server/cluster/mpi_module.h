#pragma once

// Both load the module, and throw ServiceError if they cannot.

#include "server/cluster/link.h"

namespace stoker::cluster {

std::unique_ptr<Link> open_mpi_link(int channels);
/// Its name and version.
std::string mpi_library();

}  // namespace stoker::cluster
