#include "client/src/connection/private_daemon.h"

#include <dlfcn.h>
#include <fcntl.h>

#include <atomic>
#include <filesystem>
#include <mutex>
#include <random>

#include "client/src/connection/child.h"
#include "client/src/connection/forks.h"
#include "client/src/connection/host_program.h"
#include "common/environment.h"
#include "common/fail.h"
#include "common/launcher.h"
#include "common/per_process.h"
#include "common/service_socket.h"

namespace stoker {
namespace {

Child start_daemon(const std::string& service, const Descriptor& lifeline) {
  const Descriptor nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
  try {
    // In its own process group, it does not get the Ctrl-C that the trainer may want to survive.
    return {{daemon_program(), "--private", "--lifeline", "--service", service},
            {.input = lifeline.get(), .output = nowhere.get(), .is_apart = true}};
  } catch (const std::system_error& error) {
    fail<NoPrivateDaemon>("{}; {}", error.what(),
                          error.code() == std::errc::resource_unavailable_try_again
                              ? kThreadLimitRemedy
                              : "put stokerd on PATH, or name it in STOKER_DAEMON");
  }
}

class PrivateDaemon {
 public:
  explicit PrivateDaemon(Pipe lifeline = {})
      : service_(private_service()),
        lifeline_(std::move(lifeline.write_end)),
        process_(start_daemon(service_, lifeline.read_end)) {}

  const std::string& service() const { return service_; }

  /// Empty while it runs.
  std::string fate() {
    const std::lock_guard lock(mutex_);
    return process_.exit_code() ? process_.fate() : "";
  }

 private:
  std::string service_;
  UninheritedDescriptor lifeline_;
  std::mutex mutex_;
  Child process_;
};

/// Starts one if none runs. If that replaces one which has ended, `last_fate` says how it ended.
std::shared_ptr<PrivateDaemon> running_daemon(bool& started, std::string& last_fate) {
  struct Running {
    std::mutex mutex;
    std::shared_ptr<PrivateDaemon> daemon;
  };
  // The daemon outlasts the program's own static objects.
  auto& [mutex, daemon] = per_process<Running>();
  const std::lock_guard lock(mutex);
  started = !daemon || !daemon->fate().empty();
  if (started && daemon) last_fate = daemon->fate();
  if (started) daemon = make_uninherited<PrivateDaemon>();
  return daemon;
}

void warn_of_restart(const std::string& fate) {
  // The count keeps Python from taking it for a warning that it has given.
  static std::atomic<int> restarts = 0;
  hooks().warn(fmt::format(
      "the private daemon {}{}; it is started again with an empty cache (restart {})", fate,
      fate.ends_with("signal 9") ? ", perhaps for lack of memory" : "", ++restarts));
}

}  // namespace

std::string private_service() {
  static const unsigned number = std::random_device()();
  return fmt::format("private-{}-{:x}", getpid(), number);
}

std::string daemon_program() {
  namespace fs = std::filesystem;
  if (const auto chosen = env_text("STOKER_DAEMON")) return *chosen;
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&daemon_program), &library);
  // For a program, and not a library, the name is only what it was called by.
  const bool is_program = library.dli_fname == std::string_view(program_invocation_name);
  std::error_code ignored;
  const fs::path folder =
      fs::canonical(is_program ? "/proc/self/exe" : library.dli_fname, ignored).parent_path();
  for (const fs::path& candidate : {folder / "bin/stokerd", folder / "../bin/stokerd"}) {
    if (!folder.empty() && access(candidate.c_str(), X_OK) == 0)
      return candidate.lexically_normal();
  }
  return "stokerd";
}

Descriptor connect_to_private_daemon(Seconds limit) {
  bool started = false;
  std::string last_fate;
  auto daemon = running_daemon(started, last_fate);
  if (started && slurm_step_tasks().value_or(1) > 1) {
    hooks().warn(
        "no stokerd listens in this Slurm job, so each task starts its own; to share one per node, "
        "put `stoker run --` before srun");
  }
  Descriptor socket;
  const bool connected = poll_for(limit, [&] {
    socket = connect_to_service(daemon->service(), 0);
    if (socket) return true;
    if (const std::string fate = daemon->fate(); !fate.empty()) {
      if (started) fail<NoPrivateDaemon>("stokerd {} as it started; see its message above", fate);
      daemon = running_daemon(started, last_fate);
    }
    return false;
  });
  if (!connected) {
    fail<ServiceError>("stokerd did not start within {} s; raise timeout or STOKER_TIMEOUT",
                       limit.count());
  }
  if (!last_fate.empty()) warn_of_restart(last_fate);
  return socket;
}

}  // namespace stoker
