#pragma once

#include <chrono>
#include <optional>

#include "proto/protocol.pb.h"
#include "stoker/options.h"

namespace stoker {

/// Divides a trainer's time into waiting for batches and working on them, for the daemon's verdict.
/// Not thread-safe.
class Stopwatch {
 public:
  using Clock = std::chrono::steady_clock;

  void begin_wait(bool begins_pass);
  /// A trainer that has run ahead of its GPU waits for that, and not for the loader.
  void set_gpu_busy(bool is_busy);
  void end_wait(bool counts_as_batch = true);
  void note_hand_over(Clock::time_point began);

  bool has_news() const { return has_news_ || waiting_since_; }
  /// What has passed since the last call, a wait that is under way included.
  proto::Usage take();

 private:
  void book_wait(Clock::time_point now);

  proto::Usage usage_;
  bool has_news_ = false;
  bool is_gpu_busy_ = false;
  /// A stream may be opened during a wait, as for the first recorded batch.
  Clock::time_point wait_began_ = Clock::now();
  /// The part of the wait that is yet to be booked.
  std::optional<Clock::time_point> waiting_since_;
  std::optional<Clock::time_point> working_since_;
  std::optional<Seconds> last_step_;
};

}  // namespace stoker
