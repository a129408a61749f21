#pragma once

#include <vector>

#include "proto/protocol.pb.h"
#include "server/system/effort.h"
#include "server/system/ledger.h"

namespace stoker {

/// One in so many rows is timed. It is prime, so as not to fall in step with a batch or a shard.
inline constexpr int kRowsPerTimedRow = 17;

void book(const Effort& effort, proto::Totals& totals);

/// The sum of a daemon's streams, past and present. For the event loop only.
class NodeGauges {
 public:
  void add(const proto::Totals& more) { ledger_.add(more); }
  /// Some trainer has spent the last so many seconds within a pass.
  void note_activity(double seconds);
  proto::Flow flow() const { return ledger_.flow(); }
  int next_stream_id() { return ++streams_; }

 private:
  Ledger ledger_;
  int streams_ = 0;
  Ledger::Clock::time_point last_activity_;
  double cpu_seconds_then_ = 0;
};

/// What is known of one stream, from its batches and from its trainer. For the event loop only.
class StreamGauges {
 public:
  explicit StreamGauges(NodeGauges& node) : node_(node), id_(node.next_stream_id()) {}

  /// `cost` is that of making it.
  void note_batch(const proto::Ready& ready, std::size_t size_bytes, proto::Totals cost);
  void note_usage(const proto::Usage& usage);
  void report(std::size_t slots, proto::StreamStatus& status) const;

 private:
  void add(const proto::Totals& more);

  NodeGauges& node_;
  int id_;
  Ledger ledger_;
  std::string last_damage_;
  /// The trainer's last word on these.
  std::int64_t epoch_ = 0;
  std::int64_t position_ = 0;
  int ready_batches_ = 0;
  std::deque<float> waits_;
};

}  // namespace stoker
