#pragma once

// Trainers' waits are blamed on what the workers were doing at the time, round by round. Totals
// alone would blame a slow first epoch on the decoding of all the later ones.

#include <map>

#include "server/system/rolling_counters.h"

namespace stoker::stream {

/// The sum of a daemon's streams, past and present. For the event loop only.
class NodeGauges {
 public:
  using Clock = system::RollingCounters::Clock;

  explicit NodeGauges(int workers) : workers_(workers) {}

  int next_stream_id() { return ++streams_; }
  void note_batch(const proto::Totals& cost, Clock::time_point now = Clock::now());
  /// `spent` is the trainer's time up to now. Its stream may occupy `max_workers`, or all if 0.
  void note_trainer(int stream, proto::Totals spent, int max_workers,
                    Clock::time_point now = Clock::now());
  proto::Flow flow(Clock::time_point now = Clock::now()) const;

  /// The Python step of the latest stream that had one.
  std::string python_step;
  bool is_python_recorded = false;
  bool has_limited_cache = false;

 private:
  struct Round {
    Clock::time_point began;
    proto::Totals totals;
    /// By stream.
    std::map<int, double> waits;
    std::map<int, int> max_workers;
  };

  proto::Totals blame() const;

  int workers_;
  int streams_ = 0;
  system::RollingCounters counters_;
  Round round_;
  Clock::time_point last_activity_;
  double cpu_seconds_then_ = 0;
};

}  // namespace stoker::stream
