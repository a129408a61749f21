#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

namespace stoker {

/// A total and its recent rate. It needs no timer, so an idle daemon stays asleep.
class Meter {
 public:
  using Clock = std::chrono::steady_clock;

  void add(std::int64_t count, Clock::time_point now = Clock::now());
  std::int64_t total() const { return total_; }
  /// Over the last five seconds, or since the first count if that is later.
  double per_second(Clock::time_point now = Clock::now()) const;

 private:
  struct Bucket {
    Clock::time_point began;
    std::int64_t count = 0;
  };

  std::int64_t total_ = 0;
  Clock::time_point first_;
  std::array<Bucket, 64> buckets_{};
};

/// The daemon's totals. Those that are not atomic belong to the event loop.
struct Counters {
  Meter samples;
  std::int64_t batches = 0;
  std::atomic<std::int64_t> samples_decoded = 0;
  std::atomic<std::int64_t> folders_listed = 0;

  std::int64_t peer_requests = 0;
  std::int64_t files_borrowed = 0;
  std::int64_t indexes_borrowed = 0;
  std::int64_t bytes_borrowed = 0;
  std::int64_t bytes_lent = 0;
  std::atomic<std::int64_t> late_loans = 0;
};

}  // namespace stoker
