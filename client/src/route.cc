#include "client/src/route.h"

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

Route::Route(proto::Share share, std::int64_t size, Cursor start, Draw draw)
    : share_(std::move(share)), size_(size), cursor_(start), draw_(std::move(draw)) {
  if (draw_) samples_ = std::make_shared<proto::Sampled>();
  // A restored epoch that is over, which an endless sampler would never reach.
  if (start.consumed == std::numeric_limits<std::int64_t>::max()) draw_ = nullptr;
  draw_until_batch_is_whole();
}

void Route::step() {
  cursor_.consumed = schedule().after_batch(cursor_.consumed);
  draw_until_batch_is_whole();
}

void Route::draw_until_batch_is_whole() {
  while (draw_ && rows() < (samples_->batch_ends().empty() ? share_.batch_size() : 1)) {
    const Stretch more = draw_();
    if (!digest_) digest_ = digest_of(more.samples);
    std::int64_t end = schedule().epoch_size();
    const auto next = std::make_shared<proto::Sampled>();
    next->set_first_position(std::min(cursor_.consumed, end));
    next->mutable_samples()->Assign(samples_->samples().end() - (end - next->first_position()),
                                    samples_->samples().end());
    next->mutable_samples()->Add(more.samples.begin(), more.samples.end());
    for (const std::int64_t rows : more.batch_sizes) next->add_batch_ends(end += rows);
    samples_ = next;
    if (more.is_last) draw_ = nullptr;
  }
}

}  // namespace stoker
