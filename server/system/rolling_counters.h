#pragma once

#include <chrono>
#include <deque>

#include "proto/status.pb.h"

namespace stoker::system {

/// Of a trainer's time, from 0 to 1. Among ranks that keep in step, the one that waits most holds
/// up the rest, so it counts for all.
double waiting_share(const proto::Totals& totals);

void accumulate(proto::Totals& sum, const proto::Totals& other, double sign = 1);

/// Totals, and their growth of late. It needs no timer, so an idle daemon stays asleep.
class RollingCounters {
 public:
  using Clock = std::chrono::steady_clock;

  void add(const proto::Totals& more, Clock::time_point now = Clock::now());
  proto::Flow flow(Clock::time_point now = Clock::now()) const;

 private:
  struct Snapshot {
    Clock::time_point time;
    proto::Totals totals;
  };

  proto::Totals totals_;
  Clock::time_point first_;
  /// The totals before an addition, every so often.
  std::deque<Snapshot> history_;
};

}  // namespace stoker::system
