#pragma once

#include <deque>

#include "proto/protocol.pb.h"
#include "server/stream/node_gauges.h"
#include "server/system/sample_stats.h"

namespace stoker::stream {

/// One in so many rows is timed. It is prime, so as not to fall in step with a batch or a shard.
inline constexpr int kRowsPerTimedRow = 17;

/// Adds one row's statistics to the totals.
void book(const system::SampleStats& stats, proto::Totals& totals);

/// What is known of one stream, from its batches and from its trainer. For the event loop only.
class StreamGauges {
 public:
  /// `python_step` is empty unless the trainer makes its samples itself.
  StreamGauges(NodeGauges& node, int max_workers, const std::string& python_step);

  /// `cost` is that of making it.
  void note_batch(const proto::Ready& ready, std::size_t size_bytes, proto::Totals cost);
  void note_usage(const proto::Usage& usage);
  /// Its workers have been blocked for that long, up to now.
  void note_held_up(std::chrono::milliseconds time);
  void report(std::size_t slots, proto::StreamStatus& status) const;

 private:
  void note_python(const proto::Usage& usage, proto::Totals& more);

  NodeGauges& node_;
  int id_;
  int max_workers_;
  std::string python_step_;
  bool is_recorded_ = false;
  int python_workers_ = 0;
  system::RollingCounters counters_;
  std::string last_damage_;
  /// As the trainer has last reported them.
  std::int64_t epoch_ = 0;
  std::int64_t position_ = 0;
  int ready_batches_ = 0;
  std::deque<float> waits_;
  /// When each ended, and its length.
  std::deque<std::pair<NodeGauges::Clock::time_point, std::chrono::milliseconds>> stalls_;
};

}  // namespace stoker::stream
