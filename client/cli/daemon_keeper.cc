#include "client/cli/daemon_keeper.h"

#include <utility>

#include "client/cli/slurm.h"
#include "client/src/connection/host_program.h"
#include "client/src/connection/private_daemon.h"
#include "common/fail.h"

namespace stoker {
namespace {

/// Slurm may refuse a step for a while.
constexpr std::chrono::seconds kPauseAfterFailedStart{5};
constexpr int kMaxFailedStarts = 20;
/// Open MPI 4.1 under Slurm's PMIx crashes in MPI_Init about once in 600 launches on two nodes.
constexpr int kMaxRepeatedStarts = 2;

void warn_of_missing_pmix() {
  if (!slurm_offers_pmix())
    hooks().warn("this Slurm has no PMIx plugin; ask its administrators for one");
}

}  // namespace

int nodes_to_serve() { return can_start_slurm_steps() ? slurm_job_nodes() : 1; }

DaemonKeeper::DaemonKeeper(std::vector<std::string> daemon_flags)
    : daemon_flags_(std::move(daemon_flags)),
      in_allocation_(can_start_slurm_steps()),
      nodes_(nodes_to_serve()),
      with_gpus_(in_allocation_ && can_share_slurm_gpus()) {
  if (nodes_ > 1) mpi_types_ = slurm_mpi_types();
  if (nodes_ > 1 && mpi_types_.empty()) warn_of_missing_pmix();
}

void DaemonKeeper::tend() {
  if (daemons_) tend_daemons();
  if (next_start_ && Clock::now() >= *next_start_) start_daemons();
  has_served_ = has_served_ || (daemons_ && daemons_->has_served());
}

void DaemonKeeper::revive() {
  if (daemons_ || next_start_) return;
  failed_starts_ = 0;
  next_start_ = Clock::now();
}

void DaemonKeeper::start_daemons() {
  next_start_.reset();
  std::vector<std::string> words{daemon_program(), "--lifeline"};
  if (!in_allocation_) words.emplace_back("--alone");
  words.insert(words.end(), daemon_flags_.begin(), daemon_flags_.end());
  daemons_.emplace(in_allocation_ ? daemon_step_words(mpi_type(), with_gpus_, words) : words,
                   nodes_);
}

void DaemonKeeper::try_next_mpi_type(const std::string& fault) {
  const std::string tried = mpi_type();
  mpi_types_.erase(mpi_types_.begin());
  start_again(fmt::format("stokerd {} under --mpi={}; trying {}", fault, tried, mpi_type()));
  if (mpi_types_.empty()) warn_of_missing_pmix();
}

void DaemonKeeper::start_again(const std::string& warning) {
  hooks().warn(warning);
  daemons_.reset();
  next_start_ = Clock::now();
}

void DaemonKeeper::tend_daemons() {
  const auto state = daemons_->state();
  const bool may_try_another = !has_served_ && !mpi_types_.empty();
  if (state == DaemonStep::State::kServing && daemons_->is_cut_off() && may_try_another) {
    return mpi_types_.size() > 1 ? try_next_mpi_type("has no MPI") : warn_of_missing_pmix();
  }
  if (state == DaemonStep::State::kStarting || state == DaemonStep::State::kServing) return;
  const bool was_stopped = state == DaemonStep::State::kStopped;
  const std::string fate = was_stopped ? "was stopped" : daemons_->fault();
  if (!has_served_ && nodes_ > 1 && daemons_->has_crashed() &&
      repeated_starts_++ < kMaxRepeatedStarts) {
    return start_again(fmt::format("stokerd {} as it started; trying once more", fate));
  }
  if (!has_served_ && std::exchange(with_gpus_, false)) {
    return start_again(
        fmt::format("stokerd {} as it started; trying without the job's GPUs", fate));
  }
  if (may_try_another) return try_next_mpi_type(fate + " as it started");
  failed_starts_ = daemons_->has_served() ? 0 : failed_starts_ + 1;
  daemons_.reset();
  if (was_stopped && has_served_) return;

  if (!has_served_) fail<ServiceError>("stokerd {} as it started; see its message above", fate);
  if (failed_starts_ == kMaxFailedStarts) {
    hooks().warn("stokerd does not start any more, so the loaders will time out");
    return;
  }
  hooks().warn(fmt::format("stokerd {}; starting it again", fate));
  next_start_ = Clock::now() + (failed_starts_ > 0 ? kPauseAfterFailedStart : Clock::duration());
}

}  // namespace stoker
