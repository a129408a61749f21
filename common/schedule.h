#pragma once

#include <cstdint>
#include <memory>

namespace stoker {

namespace proto {
class Sampled;
class Share;
}  // namespace proto

/// Null where the daemon computes the order.
using SentSamples = std::shared_ptr<const proto::Sampled>;

inline constexpr int kMaxBatchSize = 1 << 20;

/// A place in the run: an epoch, and how many of its global positions all trainers have taken.
struct Cursor {
  std::int64_t epoch = 0;
  std::int64_t consumed = 0;

  bool operator==(const Cursor&) const = default;
};

/// Which positions of an epoch one trainer takes, batch by batch. Trainer and daemon both work
/// this out, from nothing but the count of consumed positions.
class Schedule {
 public:
  /// Throws ConfigError if the share makes no sense.
  Schedule(const proto::Share& share, std::int64_t epoch_size);
  /// The epoch ends with the chunk, which is not sharded.
  Schedule(const proto::Share& share, SentSamples sampled);

  std::int64_t epoch_size() const { return epoch_size_; }
  std::int64_t batches_left(std::int64_t consumed) const;
  /// The size of the batch that starts here; 0 when the epoch is over.
  int rows(std::int64_t consumed) const;
  /// Positions from epoch_size() on are padding.
  std::int64_t position(std::int64_t consumed, int row) const {
    return consumed + rank_ + row * world_size_;
  }
  /// What is consumed once every trainer has taken the batch that starts here.
  std::int64_t after_batch(std::int64_t consumed) const;
  /// Where the batch after this one starts, in this epoch or the next.
  Cursor following(Cursor cursor) const;

 private:
  std::int64_t samples_left(std::int64_t consumed) const;

  std::int64_t epoch_size_;
  std::int64_t rank_;
  std::int64_t world_size_;
  std::int64_t batch_size_;
  bool drop_tail_;
  bool drop_last_;
  /// Set if it has batches of its own.
  SentSamples batched_;
};

}  // namespace stoker
