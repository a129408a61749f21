#include <poll.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "client/cli/commands.h"
#include "client/cli/daemon_keeper.h"
#include "client/cli/shared_service.h"
#include "client/cli/slurm.h"
#include "client/src/connection/host_program.h"
#include "common/fail.h"
#include "common/launcher.h"
#include "common/service_socket.h"

namespace stoker {
namespace {

std::string unshared_service() {
  const auto job = service_of_slurm_job();
  if (job && can_start_slurm_steps() && !connect_to_service(*job, 0)) return *job;
  return fmt::format("{}-{}", job.value_or("run"), getpid());
}

/// Runs the command once the daemons serve, and passes signals on to it.
class Supervisor {
 public:
  explicit Supervisor(const std::vector<std::string>& words) : words_(words) {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
      sigaddset(&signals, signal);
    }
    std::signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    signals_ = Descriptor(checked(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "wait"));
  }

  /// `daemons` is a DaemonKeeper or a SharedService.
  template <class Daemons>
  int run(Daemons daemons) {
    while (true) {
      if (const auto code = pass_on_signals()) return *code;
      if (const auto code = command_ ? command_->exit_code() : std::nullopt) return *code;
      daemons.tend();
      if (!command_ && daemons.has_served()) {
        if (const auto code = start_command()) return *code;
      }
      std::array<pollfd, 2> watches{{{signals_.get(), POLLIN}, {daemons.news(), POLLIN}}};
      poll(watches.data(), watches.size(), 250);
    }
  }

 private:
  /// If it cannot be started, returns the exit code that a shell would give.
  std::optional<int> start_command() {
    const auto launches = [](const std::string& word) {
      return word.find("srun") != word.npos || word.find("mpirun") != word.npos;
    };
    if (nodes_to_serve() > 1 && std::ranges::none_of(words_, launches)) {
      hooks().warn(
          "the command runs once, here; for a trainer per task, use `stoker run -- srun ...`");
    }
    try {
      command_.emplace(words_, Child::Setup());
    } catch (const std::system_error& error) {
      hooks().warn(error.what());
      return error.code() == std::errc::no_such_file_or_directory ? 127 : 126;
    }
    return std::nullopt;
  }

  /// Returns an exit code if a signal comes before the command has started.
  std::optional<int> pass_on_signals() {
    for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) > 0;) {
      const auto signal = static_cast<int>(info.ssi_signo);
      if (signal == SIGCHLD) continue;
      if (!command_) return 128 + signal;
      // The terminal has signalled the command too.
      if (info.ssi_code != SI_KERNEL || signal == SIGHUP) command_->signal(signal);
    }
    return std::nullopt;
  }

  const std::vector<std::string>& words_;
  Descriptor signals_;
  std::optional<Child> command_;
};

}  // namespace

int run_with_daemons(const RunOptions& options) {
  Supervisor supervisor(options.command);
  const std::string service = options.service ? *options.service : unshared_service();
  setenv("STOKER_SERVICE", service.c_str(), 1);
  const bool in_allocation = can_start_slurm_steps();
  // Before 22.05, a step shares CPUs with the daemons only if it asks to itself.
  if (in_allocation && slurm_version() < "22.05") setenv("SLURM_OVERLAP", "1", 0);
  if (!in_allocation && slurm_job_nodes() > 1 && slurm_step_tasks() == 1) {
    hooks().warn(
        "this is a step of one task, so only this node gets a daemon; for one on each node, call "
        "`stoker run` from the batch script or from salloc's shell");
  }
  return options.service ? supervisor.run(SharedService(service, options.daemon_flags))
                         : supervisor.run(DaemonKeeper(options.daemon_flags));
}

}  // namespace stoker
