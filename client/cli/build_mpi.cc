#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "client/cli/commands.h"
#include "client/cli/machine.h"
#include "client/cli/terminal.h"
#include "client/src/connection/child.h"
#include "client/src/connection/host_program.h"
#include "client/src/connection/private_daemon.h"
#include "common/environment.h"
#include "common/fail.h"

namespace stoker {

// The build makes these from common/mpi_calls.h and common/mpi_calls.c.
extern const char* const kMpiCallsHeader;
extern const char* const kMpiCallsSource;

namespace {

namespace fs = std::filesystem;

/// Beside the module, so that a job which starts meanwhile finds the old one or the new one.
class BuildFolder {
 public:
  explicit BuildFolder(const fs::path& module) {
    std::error_code ignored;
    fs::create_directories(module.parent_path(), ignored);
    std::string name = module.string() + ".XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
      fail<ConfigError>("cannot write in {}: {}; pass -o FILE, and name that in STOKER_MPI_MODULE",
                        module.parent_path().string(), errno_text());
    }
    path_ = name;
  }
  BuildFolder(const BuildFolder&) = delete;
  BuildFolder& operator=(const BuildFolder&) = delete;
  ~BuildFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  fs::path operator/(const char* name) const { return path_ / name; }

 private:
  fs::path path_;
};

void compile_module(const std::string& compiler, const fs::path& source, const fs::path& module) {
  std::optional<Child> child;
  try {
    child.emplace(std::vector<std::string>{compiler, "-std=c99", "-O2", "-shared", "-fPIC", source,
                                           "-o", module},
                  Child::Setup{});
  } catch (const std::system_error& error) {
    fail<ConfigError>("{}; load the cluster's MPI, or name its C compiler with --mpicc",
                      error.what());
  }
  if (!poll_for(Seconds(600), [&] { return child->exit_code().has_value(); })) {
    child->signal(SIGKILL);
    fail<ServiceError>("{} did not finish within ten minutes", compiler);
  }
  if (child->exit_code() != 0) {
    fail<ServiceError>("{} {}; it must be the C compiler of an MPI of version 3.0 or later",
                       compiler, child->fate());
  }
}

}  // namespace

int build_mpi_module(const BuildMpiOptions& options) {
  const fs::path usual =
      fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib/libstoker_mpi.so";
  const fs::path module = options.output.empty() ? usual : fs::absolute(options.output);
  if (fs::is_directory(module)) {
    fail<ConfigError>("{} is a folder; -o takes the name of a file", module.string());
  }
  const bool is_overridden = env_text("STOKER_MPI_MODULE").has_value();

  const BuildFolder folder(module);
  std::ofstream(folder / "mpi_calls.h") << kMpiCallsHeader;
  std::ofstream(folder / "mpi_calls.c") << kMpiCallsSource;
  const fs::path built = folder / "module.so";
  compile_module(options.compiler, folder / "mpi_calls.c", built);

  setenv("STOKER_MPI_MODULE", built.c_str(), 1);
  const auto machine = ask_daemon_about_machine();
  if (!machine) fail<ServiceError>("{} does not run with the new module", daemon_program());
  if (machine->mpi_library().empty()) {
    fail<ServiceError>("the new module does not load ({})", machine->mpi_obstacle());
  }
  fs::rename(built, module);

  fmt::print("Built {} for {}.\n", printable(module), printable(machine->mpi_library()));
  if (module != usual || is_overridden) {
    fmt::print("For daemons to use it, set STOKER_MPI_MODULE to that path.\n");
  }
  return EXIT_SUCCESS;
}

}  // namespace stoker
