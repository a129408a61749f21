#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "client/src/connection/child.h"

namespace stoker {

/// One launch of a service's daemons. They end when this object or this process does.
class DaemonStep {
 public:
  enum class State : std::uint8_t { kStarting, kServing, kStopped, kFailed };

  /// `words` is a command line that starts that many daemons, each with --lifeline.
  DaemonStep(const std::vector<std::string>& words, int daemons);
  DaemonStep(const DaemonStep&) = delete;
  DaemonStep& operator=(const DaemonStep&) = delete;
  /// Waits for them, and kills them if they do not go.
  ~DaemonStep();

  /// Readable when they have said something. The state also changes with time, and at SIGCHLD.
  int news() const { return output_.read_end.get(); }
  State state();
  bool has_served() const { return listening_ >= daemons_; }
  /// Whether they run without MPI, once they have served.
  bool is_cut_off() const { return is_cut_off_; }
  /// Whether a signal has ended one, as opposed to a refusal or a hang.
  bool has_crashed() const { return has_crashed_; }
  /// What went wrong, such as "exited with code 1".
  const std::string& fault() const { return fault_; }

 private:
  using Clock = std::chrono::steady_clock;

  void read_signs();

  const int daemons_;
  Pipe lifeline_;
  Pipe output_;
  Child launcher_;
  const Clock::time_point started_at_ = Clock::now();
  int listening_ = 0;
  bool is_cut_off_ = false;
  bool has_crashed_ = false;
  int signalled_ = 0;
  Clock::time_point last_signalled_at_;
  std::string fault_;
};

}  // namespace stoker
