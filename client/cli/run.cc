#include <poll.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "client/cli/commands.h"
#include "client/cli/daemon_step.h"
#include "client/cli/slurm.h"
#include "client/src/connection/host_program.h"
#include "client/src/connection/private_daemon.h"
#include "common/environment.h"
#include "common/fail.h"
#include "common/launcher.h"
#include "common/service_socket.h"

namespace stoker {
namespace {

using Clock = std::chrono::steady_clock;

/// Slurm may refuse a step for a while.
constexpr std::chrono::seconds kPauseAfterFailedStart{5};
constexpr int kMaxFailedStarts = 20;

std::string choose_service(const std::optional<std::string>& given) {
  if (given) return *given;
  const auto job = service_of_slurm_job();
  if (job && can_start_slurm_steps() && !connect_to_service(*job, 0)) return *job;
  return fmt::format("{}-{}", job.value_or("run"), getpid());
}

/// Keeps the daemons up for as long as the command runs.
class Supervisor {
 public:
  explicit Supervisor(const RunOptions& options)
      : options_(options), service_(choose_service(options.service)) {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
      sigaddset(&signals, signal);
    }
    std::signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    signals_ = Descriptor(checked(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "wait"));
    setenv("STOKER_SERVICE", service_.c_str(), 1);
    // Before 22.05, a step shares CPUs with the daemons only if it asks to itself.
    if (in_allocation_ && slurm_version() < "22.05") setenv("SLURM_OVERLAP", "1", 0);
    if (nodes_ > 1) mpi_types_ = slurm_mpi_types();
    if (nodes_ > 1 && mpi_types_.empty()) warn_of_missing_pmix();
    if (!in_allocation_ && slurm_job_nodes() > 1 && slurm_step_tasks() == 1) {
      hooks().warn(
          "this is a step of one task, so only this node gets a daemon; for one on each node, call "
          "`stoker run` from the batch script or from salloc's shell");
    }
  }

  int run() {
    while (true) {
      if (const auto code = pass_on_signals()) return *code;
      if (const auto code = command_ ? command_->exit_code() : std::nullopt) return *code;
      if (daemons_) tend_daemons();
      if (next_start_ && Clock::now() >= *next_start_) start_daemons();
      if (!command_ && daemons_ && daemons_->has_served()) {
        if (const auto code = start_command()) return *code;
      }
      std::array<pollfd, 2> watches{
          {{signals_.get(), POLLIN}, {daemons_ ? daemons_->news() : -1, POLLIN}}};
      poll(watches.data(), watches.size(), 250);
    }
  }

 private:
  void start_daemons() {
    next_start_.reset();
    std::vector<std::string> words{daemon_program(), "--lifeline"};
    if (!in_allocation_) words.emplace_back("--alone");
    words.insert(words.end(), options_.daemon_flags.begin(), options_.daemon_flags.end());
    daemons_.emplace(in_allocation_ ? daemon_step_words(mpi_type(), with_gpus_, words) : words,
                     nodes_);
  }

  std::string mpi_type() const { return mpi_types_.empty() ? "none" : mpi_types_.front(); }

  void try_next_mpi_type(const std::string& fault) {
    const std::string tried = mpi_type();
    mpi_types_.erase(mpi_types_.begin());
    start_again(fmt::format("stokerd {} under --mpi={}; trying {}", fault, tried, mpi_type()));
    if (mpi_types_.empty()) warn_of_missing_pmix();
  }

  void start_again(const std::string& warning) {
    hooks().warn(warning);
    daemons_.reset();
    next_start_ = Clock::now();
  }

  static void warn_of_missing_pmix() {
    if (!slurm_offers_pmix())
      hooks().warn("this Slurm has no PMIx plugin; ask its keepers for one");
  }

  void tend_daemons() {
    const auto state = daemons_->state();
    const bool may_try_another = !command_ && !mpi_types_.empty();
    if (state == DaemonStep::State::kServing && daemons_->is_cut_off() && may_try_another) {
      return mpi_types_.size() > 1 ? try_next_mpi_type("has no MPI") : warn_of_missing_pmix();
    }
    if (state == DaemonStep::State::kStarting || state == DaemonStep::State::kServing) return;
    const bool was_stopped = state == DaemonStep::State::kStopped;
    const std::string fate = was_stopped ? "was stopped" : daemons_->fault();
    if (!command_ && std::exchange(with_gpus_, false)) {
      return start_again(
          fmt::format("stokerd {} as it started; trying without the job's GPUs", fate));
    }
    if (may_try_another) return try_next_mpi_type(fate + " as it started");
    failed_starts_ = daemons_->has_served() ? 0 : failed_starts_ + 1;
    daemons_.reset();
    if (was_stopped && command_) return;

    if (!command_) {
      fail<ServiceError>("stokerd {} as it started; see its message above", fate);
    } else if (failed_starts_ == kMaxFailedStarts) {
      hooks().warn("stokerd does not start any more, so the loaders will time out");
      return;
    } else {
      hooks().warn(fmt::format("stokerd {}; starting it again", fate));
    }
    const bool must_pause = command_ && failed_starts_ > 0;
    next_start_ = Clock::now() + (must_pause ? kPauseAfterFailedStart : Clock::duration());
  }

  /// A shell's exit code, if it cannot.
  std::optional<int> start_command() {
    const auto launches = [](const std::string& word) {
      return word.find("srun") != word.npos || word.find("mpirun") != word.npos;
    };
    if (nodes_ > 1 && std::ranges::none_of(options_.command, launches)) {
      hooks().warn(
          "the command runs once, here; for a trainer per task, use `stoker run -- srun ...`");
    }
    try {
      command_.emplace(options_.command, Child::Setup());
    } catch (const std::system_error& error) {
      hooks().warn(error.what());
      return error.code() == std::errc::no_such_file_or_directory ? 127 : 126;
    }
    return std::nullopt;
  }

  /// The exit code, if one has come before there is a command to give it to.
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

  const RunOptions& options_;
  const std::string service_;
  const bool in_allocation_ = can_start_slurm_steps();
  const int nodes_ = in_allocation_ ? slurm_job_nodes() : 1;
  /// The first is in use, and the others are yet to be tried.
  std::vector<std::string> mpi_types_;
  bool with_gpus_ = in_allocation_ && can_share_slurm_gpus();
  Descriptor signals_;
  /// Both are empty once the daemons have been stopped on purpose, or given up.
  std::optional<Clock::time_point> next_start_ = Clock::now();
  std::optional<DaemonStep> daemons_;
  int failed_starts_ = 0;
  std::optional<Child> command_;
};

}  // namespace

int run_with_daemons(const RunOptions& options) { return Supervisor(options).run(); }

}  // namespace stoker
