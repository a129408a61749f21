#include "server/stream/neighbour_reads.h"

#include <algorithm>
#include <semaphore>

#include "server/storage/merged_read.h"

namespace stoker::stream {
namespace {

/// Samples whose images begin within one such aligned part of a shard are neighbours.
constexpr std::int64_t kWindowBytes = 512 << 10;
/// Of all streams together, which bounds their memory.
constexpr int kMostWindowsInFlight = 64;
constexpr int kMostVotes = 16;

std::int64_t window_of(const storage::Source& image) {
  return image.range->offset_bytes / kWindowBytes;
}

}  // namespace

cache::Loaded NeighbourReads::load(std::int64_t sample, const storage::Source& source,
                                   const std::function<cache::Loaded()>& load) {
  const bool has_fetched = !source.merged && pays() && fetch_window(sample);
  cache::Loaded loaded = load();
  if (has_fetched) loaded.origin = system::Origin::kStorage;
  if (loaded.origin == system::Origin::kStorage) {
    const int vote = system::thread_stats.was_mostly_latency ? 1 : -1;
    latency_votes_ = std::clamp(latency_votes_ + vote, -kMostVotes, kMostVotes);
  }
  return loaded;
}

bool NeighbourReads::add_source(storage::Source source, cache::PixelDigests digests,
                                Run& run) const {
  if (source.range->size_bytes > kWindowBytes) return false;
  auto turn = sources_.cache().try_to_take_turn(source.key());
  if (!turn || sources_.has(source, digests) || sources_.is_worth_borrowing(source, digests))
    return false;
  run.turns.push_back(std::move(turn));
  run.sources.push_back(std::move(source));
  return true;
}

bool NeighbourReads::add_sample(std::int64_t sample, const storage::Source& image, Run& run) const {
  if (sample < 0 || sample >= dataset_.size()) return false;
  storage::Source other = dataset_.image(sample);
  if (other.file != image.file || window_of(other) != window_of(image) ||
      !add_source(std::move(other), digests_, run)) {
    return false;
  }
  if (storage::Source caption = dataset_.record_range(sample, 0); caption.file)
    add_source(std::move(caption), {}, run);
  return true;
}

bool NeighbourReads::fetch_window(std::int64_t sample) const {
  const storage::Source image = dataset_.image(sample);
  Run run;
  if (sources_.has(image, digests_) || !add_sample(sample, image, run)) return false;
  static std::counting_semaphore<> windows(kMostWindowsInFlight);
  if (!windows.try_acquire()) return false;
  const std::shared_ptr<void> acquired(nullptr, [](void*) { windows.release(); });
  for (const int step : {1, -1}) {
    for (std::int64_t other = sample + step; add_sample(other, image, run);) other += step;
  }
  std::vector<storage::Source*> pointers;
  pointers.reserve(run.sources.size());
  for (storage::Source& source : run.sources) pointers.push_back(&source);
  storage::MergedRead::merge(pointers);
  const auto merged = run.sources.front().merged;
  if (!merged) return false;
  for (const storage::Source& source : run.sources) {
    if (source.merged == merged) sources_.keep(source, merged->bytes_of(*source.range));
  }
  return true;
}

}  // namespace stoker::stream
