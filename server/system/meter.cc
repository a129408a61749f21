#include "server/system/meter.h"

#include <algorithm>

namespace stoker {
namespace {

using Tenths = std::chrono::duration<std::int64_t, std::deci>;
constexpr Tenths kWindow{50};

}  // namespace

void Meter::add(std::int64_t count, Clock::time_point now) {
  if (total_ == 0) first_ = now;
  total_ += count;
  const auto began = std::chrono::floor<Tenths>(now);
  Bucket& bucket = buckets_[began.time_since_epoch().count() % buckets_.size()];
  if (bucket.began != began) bucket = {began, 0};
  bucket.count += count;
}

double Meter::per_second(Clock::time_point now) const {
  std::int64_t count = 0;
  for (const Bucket& bucket : buckets_) {
    if (now - bucket.began < kWindow) count += bucket.count;
  }
  const std::chrono::duration<double> span =
      std::clamp<Clock::duration>(now - first_, std::chrono::seconds(1), kWindow);
  return static_cast<double>(count) / span.count();
}

}  // namespace stoker
