#pragma once

#include <deque>

#include "client/src/epochs/batch_cursor.h"
#include "client/src/epochs/engine.h"
#include "common/order.h"

namespace stoker {

/// One pass over an epoch whose batches the trainer makes itself. It gives their samples, ahead of
/// their use, and keeps the loader's position and the daemon's figures as they are taken.
class PythonEpoch {
 public:
  struct Rows {
    std::vector<std::int64_t> samples;
    std::vector<std::int64_t> positions;
    /// The first so many are no padding.
    int valid = 0;
  };

  /// Binds the epoch and the position.
  PythonEpoch(std::shared_ptr<Engine> engine, ReadIndices read_indices, bool is_within_loop);

  Cursor start() const { return start_; }
  /// Of an iterable's batches before the start, if this rank saved the state that it resumes.
  std::optional<std::uint64_t> resumed_digest() const { return resumed_digest_; }
  /// Nothing once all batches have been planned.
  std::optional<Rows> plan();
  /// What is so many steps after a row of the oldest batch in the global order.
  std::int64_t stand_in(int row, int steps) const;

  void begin_wait();
  /// The oldest batch has been staged over, or has failed with 0 samples.
  /// An iterable gives the digest of its batches so far.
  void end_wait(std::int64_t samples, std::optional<std::uint64_t> digest);
  /// The epoch is over, whatever is left of it.
  void finish();
  /// The trainer will take no more.
  void end() { pass_ = {}; }

 private:
  struct Planned {
    std::vector<std::int64_t> positions;
    std::shared_ptr<const EpochOrder> order;
    Progress::Mark after;
  };

  std::shared_ptr<Engine> engine_;
  BatchCursor batches_;
  Cursor start_;
  Engine::OpenPass pass_;
  std::optional<std::uint64_t> resumed_digest_;
  std::shared_ptr<const EpochOrder> computed_order_;
  std::deque<Planned> planned_;
  Progress::Mark taken_;
  std::weak_ptr<StreamClient> stream_;
  std::chrono::steady_clock::time_point wait_began_;
};

}  // namespace stoker
