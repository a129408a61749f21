#include "client/cli/daemon_step.h"

#include <fcntl.h>

#include <csignal>

#include "client/src/connection/host_program.h"
#include "common/lifeline.h"

namespace stoker {
namespace {

using namespace std::chrono_literals;

/// Longer than a daemon waits for MPI.
constexpr auto kStartDeadline = 330s;
constexpr auto kSignalSpread = 1s;

}  // namespace

DaemonStep::DaemonStep(const std::vector<std::string>& words, int daemons)
    : daemons_(daemons),
      launcher_(words, {.input = lifeline_.read_end.get(),
                        .output = output_.write_end.get(),
                        .is_apart = true}) {
  fcntl(output_.read_end.get(), F_SETFL, O_NONBLOCK);
}

DaemonStep::~DaemonStep() {
  if (!fault_.empty()) dprintf(lifeline_.write_end.get(), "\n");
  lifeline_.write_end = {};
  const auto has_ended = [&] { return launcher_.exit_code().has_value(); };
  // srun passes SIGTERM on, but can pass on nothing once it is killed itself.
  if (!poll_for(fault_.empty() ? 15s : 3s, has_ended)) launcher_.signal(SIGTERM);
  if (!poll_for(2s, has_ended)) launcher_.signal(SIGKILL);
  poll_for(1s, has_ended);
}

DaemonStep::State DaemonStep::state() {
  const auto code = launcher_.exit_code();
  read_signs();
  if (code == 0 && has_served()) return State::kStopped;
  if (code) {
    fault_ = launcher_.fate();
    // srun reports a task's signal as a shell does.
    has_crashed_ = *code > 128;
  } else if (!has_served() && Clock::now() - started_at_ > kStartDeadline) {
    fault_ = "hung";
  } else if (signalled_ > 0 && signalled_ < daemons_ &&
             Clock::now() - last_signalled_at_ > kSignalSpread) {
    // Slurm's warning reaches all. When one dies, srun sends the others the same signal, and would
    // give them half a minute.
    fault_ = "died on a node";
    has_crashed_ = true;
  }
  if (!fault_.empty()) return State::kFailed;
  return has_served() ? State::kServing : State::kStarting;
}

void DaemonStep::read_signs() {
  for (char sign = 0; read(news(), &sign, 1) == 1;) {
    if (sign == kListeningSign) ++listening_;
    if (sign == kCutOffSign) is_cut_off_ = true;
    if (sign != kSignalledSign) continue;
    ++signalled_;
    last_signalled_at_ = Clock::now();
  }
}

}  // namespace stoker
