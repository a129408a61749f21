#include "client/src/epochs/batch_cursor.h"

#include <algorithm>
#include <limits>

namespace stoker {
namespace {

/// FNV-1a, a word at a time. Resume states keep it, so it must never change.
std::uint64_t digest_of(const std::vector<std::int64_t>& samples) {
  std::uint64_t digest = 0xcbf29ce484222325;
  for (const std::int64_t sample : samples) digest = (digest ^ sample) * 0x100000001b3;
  return digest;
}

}  // namespace

BatchCursor::BatchCursor(proto::Share share, std::int64_t size, Cursor start,
                         ReadIndices read_indices)
    : share_(std::move(share)),
      size_(size),
      cursor_(start),
      read_indices_(std::move(read_indices)) {
  if (read_indices_) samples_ = std::make_shared<proto::Sampled>();
  // A restored epoch that is over, which an endless sampler would never reach.
  if (start.consumed == std::numeric_limits<std::int64_t>::max()) read_indices_ = nullptr;
  read_until_batch_is_whole();
}

void BatchCursor::step() {
  cursor_.consumed = schedule().after_batch(cursor_.consumed);
  read_until_batch_is_whole();
}

void BatchCursor::read_until_batch_is_whole() {
  while (read_indices_ && rows() < (samples_->batch_ends().empty() ? share_.batch_size() : 1)) {
    const IndexChunk more = read_indices_();
    if (!digest_) digest_ = digest_of(more.samples);
    std::int64_t end = schedule().epoch_size();
    const auto next = std::make_shared<proto::Sampled>();
    next->set_first_position(std::min(cursor_.consumed, end));
    next->mutable_samples()->Assign(samples_->samples().end() - (end - next->first_position()),
                                    samples_->samples().end());
    next->mutable_samples()->Add(more.samples.begin(), more.samples.end());
    for (const std::int64_t rows : more.batch_sizes) next->add_batch_ends(end += rows);
    samples_ = next;
    if (more.is_last) read_indices_ = nullptr;
  }
}

}  // namespace stoker
