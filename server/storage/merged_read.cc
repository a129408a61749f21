#include "server/storage/merged_read.h"

#include <algorithm>

#include "server/system/sample_stats.h"

namespace stoker::storage {
namespace {

/// Tar headers and labels lie between the ranges, and cost less than a request.
constexpr std::int64_t kMaxGapBytes = 32 << 10;
/// Larger requests would save nothing more, and leave too few in flight.
constexpr std::int64_t kMaxMergedBytes = 1 << 20;

std::int64_t start_of(const Source* source) { return source->range->offset_bytes; }
std::int64_t end_of(const Source* source) {
  return start_of(source) + static_cast<std::int64_t>(source->range->size_bytes);
}

}  // namespace

void MergedRead::merge(std::span<Source*> sources) {
  std::ranges::sort(sources, {}, [](const Source* source) {
    return std::pair(source->file.get(), start_of(source));
  });
  for (auto first = sources.begin(), last = first; first != sources.end(); first = last) {
    const std::int64_t start = start_of(*first);
    std::int64_t end = end_of(*first);
    for (last = first + 1; last != sources.end(); ++last) {
      if ((*last)->file != (*first)->file || start_of(*last) - end > kMaxGapBytes ||
          end_of(*last) - start > kMaxMergedBytes) {
        break;
      }
      end = std::max(end, end_of(*last));
    }
    if (last - first == 1) continue;
    const auto merged = std::make_shared<MergedRead>(
        (*first)->file, Range{start, static_cast<std::size_t>(end - start)});
    std::for_each(first, last, [&](Source* source) { source->merged = merged; });
  }
}

Bytes MergedRead::bytes_of(Range part) {
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) {
    const auto began = system::SampleStats::Clock::now();
    lock.lock();
    system::thread_stats.storage_wait += system::SampleStats::Clock::now() - began;
  }
  if (content_.data() == nullptr && !error_) {
    try {
      file_->read(range_.offset_bytes, range_.size_bytes, content_.resize(range_.size_bytes));
    } catch (...) {
      error_ = std::current_exception();
    }
  }
  lock.unlock();
  if (error_) std::rethrow_exception(error_);
  return {content_.data() + (part.offset_bytes - range_.offset_bytes), part.size_bytes};
}

}  // namespace stoker::storage
