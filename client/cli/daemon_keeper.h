#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/daemon_step.h"

namespace stoker {

/// Starts the daemons of the service that STOKER_SERVICE names, on each node of a Slurm job or else
/// here, and starts them again when they die. They end with this object.
class DaemonKeeper {
 public:
  explicit DaemonKeeper(std::vector<std::string> daemon_flags);

  /// To be called when news() is readable, at SIGCHLD, and several times a second. Throws
  /// ServiceError if they cannot be started in the first place.
  void tend();
  /// Negative while there are no daemons.
  int news() const { return daemons_ ? daemons_->news() : -1; }
  bool has_served() const { return has_served_; }
  /// Starts the daemons again if they were stopped on purpose, or given up on.
  void revive();

 private:
  using Clock = std::chrono::steady_clock;

  void start_daemons();
  void tend_daemons();
  std::string mpi_type() const { return mpi_types_.empty() ? "none" : mpi_types_.front(); }
  void try_next_mpi_type(const std::string& fault);
  void start_again(const std::string& warning);

  const std::vector<std::string> daemon_flags_;
  const bool in_allocation_;
  const int nodes_;
  /// The first is in use, and the others are yet to be tried.
  std::vector<std::string> mpi_types_;
  bool with_gpus_;
  bool has_served_ = false;
  /// Both are empty once the daemons have been stopped on purpose, or given up.
  std::optional<Clock::time_point> next_start_ = Clock::now();
  std::optional<DaemonStep> daemons_;
  int failed_starts_ = 0;
  int repeated_starts_ = 0;
};

/// How many nodes get a daemon.
int nodes_to_serve();

}  // namespace stoker
