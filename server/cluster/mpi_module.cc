#include "server/cluster/mpi_module.h"

#include <dlfcn.h>

#include <filesystem>

#include "common/environment.h"
#include "common/fail.h"

namespace stoker::cluster {
namespace {

void* find_export(const char* name) {
  const auto beside = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const std::string module =
      env_text("STOKER_MPI_MODULE").value_or((beside / "../lib/libstoker_mpi.so").string());
  // Open MPI's plugins look for its symbols in the global scope.
  void* library = dlopen(module.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* entry = library != nullptr ? dlsym(library, name) : nullptr;
  if (entry == nullptr) {
    fail<ServiceError>("its MPI module does not load ({}; build Stoker with this cluster's MPI)",
                       dlerror());
  }
  return entry;
}

}  // namespace

std::unique_ptr<Link> open_mpi_link(int channels) {
  return std::unique_ptr<Link>(reinterpret_cast<decltype(&stoker_open_mpi_channels)>(
      find_export("stoker_open_mpi_channels"))(channels));
}

std::string mpi_library() {
  const std::string all =
      reinterpret_cast<decltype(&stoker_mpi_library)>(find_export("stoker_mpi_library"))();
  return all.substr(0, all.find_first_of(",\n"));
}

}  // namespace stoker::cluster
