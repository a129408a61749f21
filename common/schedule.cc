#include "common/schedule.h"

#include <algorithm>

#include "common/fail.h"
#include "proto/protocol.pb.h"

namespace stoker {

Schedule::Schedule(const proto::Share& share, std::int64_t epoch_size)
    : epoch_size_(epoch_size),
      rank_(share.rank()),
      world_size_(share.world_size()),
      batch_size_(share.batch_size()),
      drop_tail_(share.drop_tail()),
      drop_last_(share.drop_last()) {
  if (rank_ < 0 || rank_ >= world_size_) {
    fail<ConfigError>("rank {} is outside a world of size {}", rank_, world_size_);
  }
  if (batch_size_ < 1 || batch_size_ > kMaxBatchSize) {
    fail<ConfigError>("batch_size is {}, but must be from 1 to {}", batch_size_, kMaxBatchSize);
  }
}

Schedule::Schedule(const proto::Share& share, SentSamples sampled)
    : Schedule(share, sampled->first_position() + sampled->samples_size()) {
  if (!sampled->batch_ends().empty()) batched_ = std::move(sampled);
}

std::int64_t Schedule::samples_left(std::int64_t consumed) const {
  const std::int64_t rest = std::max<std::int64_t>(epoch_size_ - consumed, 0);
  const std::int64_t mine = (rest + (drop_tail_ ? 0 : world_size_ - 1)) / world_size_;
  return drop_last_ ? mine - mine % batch_size_ : mine;
}

std::int64_t Schedule::batches_left(std::int64_t consumed) const {
  return (samples_left(consumed) + batch_size_ - 1) / batch_size_;
}

int Schedule::rows(std::int64_t consumed) const {
  if (batched_) {
    const auto end = std::ranges::upper_bound(batched_->batch_ends(), consumed);
    return end == batched_->batch_ends().end() ? 0 : static_cast<int>(*end - consumed);
  }
  return static_cast<int>(std::min(samples_left(consumed), batch_size_));
}

std::int64_t Schedule::after_batch(std::int64_t consumed) const {
  return std::min(consumed + rows(consumed) * world_size_, epoch_size_);
}

Cursor Schedule::following(Cursor cursor) const {
  const std::int64_t consumed = after_batch(cursor.consumed);
  return rows(consumed) > 0 ? Cursor{cursor.epoch, consumed} : Cursor{cursor.epoch + 1, 0};
}

}  // namespace stoker
