#include "server/cluster/mpi_module.h"

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <sstream>
#include <vector>

#include "common/environment.h"
#include "common/fail.h"
#include "common/mpi_calls.h"

namespace stoker::cluster {
namespace {

namespace fs = std::filesystem;

struct AbiLibrary {
  const char* soname;
  bool is_open_mpi;
};

constexpr AbiLibrary kAbiLibraries[] = {
    {"libmpi.so.40", true},
    // MPICH's own name, which Intel MPI and MVAPICH share, then Debian's, then Cray's.
    {"libmpi.so.12", false},
    {"libmpich.so.12", false},
    {"libmpi_cray.so.12", false},
    {"libmpi_gnu.so.12", false},
};

/// Open MPI would abort the process.
bool launcher_excludes_open_mpi() {
  return (env_text("PMI_RANK") || env_text("PALS_RANKID")) && !env_text("PMIX_RANK");
}

std::vector<fs::path> folders_in(const char* variable) {
  std::vector<fs::path> folders;
  std::istringstream entries(env_text(variable).value_or(""));
  for (std::string entry; std::getline(entries, entry, ':');) {
    if (!entry.empty()) folders.emplace_back(entry);
  }
  return folders;
}

/// What `module load` or a conda environment has chosen comes before the system's own folders, for
/// which the last, empty path stands.
std::vector<fs::path> library_folders() {
  std::vector<fs::path> folders = folders_in("LD_LIBRARY_PATH");
  for (const fs::path& bin : folders_in("PATH")) {
    std::error_code absent;
    const fs::path launcher = fs::canonical(bin / "mpiexec", absent);
    if (absent) continue;
    for (const char* below : {"lib", "lib64", "lib/release"}) {
      folders.push_back(launcher.parent_path().parent_path() / below);
    }
    break;
  }
  folders.emplace_back();
  return folders;
}

/// It stays loaded whatever follows, since MPI's dependencies hook into malloc.
void* open_library(const fs::path& path, int scope) {
  void* handle = dlopen(path.c_str(), RTLD_NOW | scope);
  if (handle == nullptr) throw ServiceError(dlerror());
  return handle;
}

/// A library, or a module that is linked with one. Until it is chosen, its symbols are out of the
/// way of any other's.
class MpiLibrary {
 public:
  explicit MpiLibrary(const fs::path& path) : path_(path) {
    // The one call that is the same in all ABIs.
    void* get_version = dlsym(open_library(path, RTLD_LOCAL), "MPI_Get_library_version");
    if (get_version == nullptr) fail<ServiceError>("{} brings no MPI library", path.string());
    std::string version(1 << 16, '\0');
    int length = 0;
    reinterpret_cast<int (*)(char*, int*)>(get_version)(version.data(), &length);
    std::istringstream line(version.substr(0, version.find_first_of({",\n\0", 3})));
    const std::vector<std::string> words(std::istream_iterator<std::string>(line), {});
    Dl_info origin{};
    dladdr(get_version, &origin);
    description_ = fmt::format("{} ({})", fmt::join(words, " "), origin.dli_fname);
  }

  bool is_open_mpi() const { return description_.starts_with("Open MPI"); }

  MpiModule use_with(const fs::path& module) const {
    if (is_open_mpi() && launcher_excludes_open_mpi()) {
      throw ServiceError("Open MPI cannot start from PMI-2 or Cray's PMI");
    }
    // The modules for the ABIs, and Open MPI's plugins, look for it in the global scope.
    open_library(path_, RTLD_GLOBAL);
    const void* calls = dlsym(open_library(module, RTLD_LOCAL), "stoker_mpi_calls_1");
    if (calls == nullptr) {
      fail<ServiceError>("{} is not a module for this version of Stoker", module.string());
    }
    return {static_cast<const MpiCalls*>(calls), description_};
  }

 private:
  fs::path path_;
  std::string description_;
};

}  // namespace

MpiModule load_mpi() {
  std::vector<std::string> faults;
  const auto note = [&](const std::string& fault) {
    if (std::ranges::find(faults, fault) == faults.end()) faults.push_back(fault);
  };
  const auto is_there = [](const fs::path& path) { return access(path.c_str(), F_OK) == 0; };
  const fs::path own = fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib";
  const auto named = env_text("STOKER_MPI_MODULE");
  // dlopen() would look for a bare name in the system's folders.
  const fs::path linked = fs::absolute(named.value_or(own / "libstoker_mpi.so"));
  if (named || is_there(linked)) {
    try {
      MpiModule module = MpiLibrary(linked).use_with(linked);
      module.linked_path = linked;
      return module;
    } catch (const ServiceError& error) {
      if (named)
        fail<ServiceError>("STOKER_MPI_MODULE cannot be used ({}); correct or unset it",
                           error.what());
      note(error.what());
    }
  }

  bool has_abi_modules = false;
  for (const fs::path& folder : library_folders()) {
    for (const auto& [soname, is_open_mpi] : kAbiLibraries) {
      const fs::path module =
          own / (is_open_mpi ? "libstoker_mpi_openmpi.so" : "libstoker_mpi_mpich.so");
      if (!is_there(module)) continue;
      has_abi_modules = true;
      if (!folder.empty() && !is_there(folder / soname)) continue;
      if (!is_open_mpi && env_text("OMPI_COMM_WORLD_SIZE")) continue;
      try {
        const MpiLibrary library(folder / soname);
        // Open MPI 1.10 has the name that MPICH has.
        if (library.is_open_mpi() == is_open_mpi) return library.use_with(module);
      } catch (const ServiceError& error) {
        // That a bare name is not found is the usual case.
        if (!std::string_view(error.what()).starts_with(soname)) note(error.what());
      }
    }
  }
  if (faults.empty()) {
    note(has_abi_modules
             ? "neither Open MPI's library nor MPICH's is in LD_LIBRARY_PATH, beside mpiexec or in "
               "the system's folders"
             : "this Stoker was built without an MPI module");
  }
  fail<ServiceError>("no MPI can be used: {}", fmt::join(faults, "; "));
}

}  // namespace stoker::cluster
