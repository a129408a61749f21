#pragma once

#include <deque>

#include "client/src/connection/forks.h"
#include "client/src/epochs/batch_cursor.h"
#include "client/src/epochs/engine.h"
#include "common/order.h"

namespace stoker {

/// One pass over an epoch whose batches Python makes or records. It gives their samples, ahead of
/// their use, and keeps the loader's position and the daemon's figures as they are taken.
class PythonEpoch {
 public:
  struct Rows {
    std::vector<std::int64_t> samples;
    std::vector<std::int64_t> positions;
    /// The number of leading rows that are not padding.
    int valid = 0;
  };

  /// Binds the epoch and the position.
  PythonEpoch(std::shared_ptr<Engine> engine, ReadIndices read_indices, bool is_within_loop);

  PythonEpoch(const PythonEpoch&) = delete;
  PythonEpoch& operator=(const PythonEpoch&) = delete;

  Cursor start() const { return start_; }
  /// Of an iterable's batches before the start, if this rank saved the state that it resumes.
  std::optional<std::uint64_t> resumed_digest() const { return resumed_digest_; }
  /// Nothing once all batches have been planned.
  std::optional<Rows> plan();
  /// For each position, the `each` samples that follow it in the global order. The positions must
  /// be those of a batch that is planned and not yet taken.
  std::vector<std::int64_t> stand_ins(const std::vector<std::int64_t>& positions, int each) const;

  /// Sends it to the daemon, which starts on it at once.
  void submit(RecordedBatch batch);
  /// The arrays of the oldest that was submitted, also across a daemon's restart. Throws
  /// SampleError if that batch has failed, and then goes on with the next.
  StagedBatch take_submitted(const Consumer& consumer);
  /// What the daemon's workers have spent on the last one.
  double daemon_seconds() const { return daemon_seconds_; }

  void note_damage(std::int64_t sample, const std::string& message) {
    engine_->note_damage(sample, message);
  }
  /// If it has died. Workers then do without it, so nothing else would start it again.
  void restart_private_daemon();
  /// The epoch's size in the status, where the indices only count samples. 0 if it is not known.
  void set_size(std::int64_t positions) { size_ = positions; }
  /// For the daemon's verdict.
  void note_python(const proto::PythonUsage& batch);
  void begin_wait();
  /// The oldest batch has been handed over, or has failed with 0 samples.
  /// An iterable gives the digest of its batches so far.
  void end_wait(std::int64_t samples, std::optional<std::uint64_t> digest);
  /// The epoch is over, whatever is left of it.
  void finish();
  /// The trainer will take no more.
  void end();

 private:
  struct Planned {
    std::vector<std::int64_t> positions;
    std::shared_ptr<const EpochOrder> order;
    Progress::Mark after;
  };

  void report_wait(std::int64_t samples);
  /// The stream, which has been sent all that is submitted.
  std::shared_ptr<StreamClient> stream_with_submitted();
  /// Null in a forked child, which may have inherited the stream's mutex locked.
  std::shared_ptr<StreamClient> own_stream() const;

  std::shared_ptr<Engine> engine_;
  Engine::BoundPipeline pipeline_;
  BatchCursor batches_;
  Cursor start_;
  Engine::OpenPass pass_;
  std::optional<std::uint64_t> resumed_digest_;
  std::shared_ptr<const EpochOrder> computed_order_;
  proto::Order ordering_;
  std::deque<Planned> planned_;
  Progress::Mark taken_;
  std::optional<std::int64_t> size_;
  std::weak_ptr<StreamClient> stream_;
  ForkMark stream_mark_;
  std::chrono::steady_clock::time_point wait_began_;

  std::deque<RecordedBatch> submitted_;
  /// How many of those the stream's run has been sent, and how many were taken before them.
  std::size_t sent_ = 0;
  std::int64_t taken_submissions_ = 0;
  std::uint64_t run_ = 0;
  std::shared_ptr<void> streaming_;
  double daemon_seconds_ = 0;
};

}  // namespace stoker
