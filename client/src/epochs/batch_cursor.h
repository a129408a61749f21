#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "client/src/epochs/progress.h"
#include "proto/protocol.pb.h"

namespace stoker {

/// The next indices of a sampler that runs in the trainer.
struct IndexChunk {
  std::vector<std::int64_t> samples;
  /// Empty unless a batch sampler formed batches of them.
  std::vector<std::int64_t> batch_sizes;
  bool is_last = true;
};
using ReadIndices = std::function<IndexChunk()>;

/// The batches of one pass. A sampler is read a chunk at a time, so it need not ever end.
class BatchCursor {
 public:
  /// Without `read_indices`, the epoch has that size.
  BatchCursor(proto::Share share, std::int64_t size, Cursor start, ReadIndices read_indices);

  Cursor cursor() const { return cursor_; }
  /// These two hold until the next step.
  Schedule schedule() const {
    return samples_ ? Schedule(share_, samples_) : Schedule(share_, size_);
  }
  const SentSamples& samples() const { return samples_; }
  /// Of the batch at the cursor; 0 once the pass is over.
  int rows() const { return schedule().rows(cursor_.consumed); }
  Progress::Mark mark() const { return {cursor_, rows() == 0, digest_}; }
  void step();

 private:
  void read_until_batch_is_whole();

  proto::Share share_;
  std::int64_t size_;
  Cursor cursor_;
  /// Empty once the sampler has ended.
  ReadIndices read_indices_;
  SentSamples samples_;
  /// Of the first chunk.
  std::optional<std::uint64_t> digest_;
};

}  // namespace stoker
