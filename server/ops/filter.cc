#include "server/ops/filter.h"

#include <algorithm>
#include <cmath>

#include "server/system/memory_claim.h"

namespace stoker::ops {
namespace {

/// Leaves room in 16 bits for a weight just under 2.
constexpr int kMinPrecisionBits = 14;
/// Leaves room in 32 bits for a sum of bytes that overshoots.
constexpr int kMaxPrecisionBits = 22;

double triangle(double distance) { return std::max(1 - distance, 0.0); }

/// Keys' cubic with a = -0.5.
double cubic(double distance) {
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  return distance < 2 ? ((-0.5 * distance + 2.5) * distance - 4) * distance + 2 : 0;
}

}  // namespace

const Filter& FilterBuilder::build(const Step::Axis& axis, const AxisView& window,
                                   Interpolation interpolation) {
  if (axis == axis_ && window == window_ && interpolation == interpolation_) return filter_;
  filter_.first.resize(window.span.size);
  axis_ = axis;
  window_ = window;
  interpolation_ = interpolation;
  try {
    interpolation == Interpolation::kNearest ? pick_nearest() : weigh();
  } catch (...) {
    axis_ = {};
    throw;
  }
  for (int& first : filter_.first) first -= filter_.needed.begin;
  return filter_;
}

void FilterBuilder::pick_nearest() {
  filter_.taps = 2;
  filter_.precision_bits = kMinPrecisionBits;
  filter_.overshoots = false;
  filter_.weights.assign(filter_.first.size() * 2, 0);

  // Pillow adds the step up, so its rounding errors decide between two columns.
  const double step = static_cast<double>(axis_.source.span.size) / axis_.size;
  double center = step / 2;
  for (int output = 0; output < window_.span.end(); ++output, center += step) {
    if (output < window_.span.begin) continue;
    const std::size_t i =
        window_.flipped ? window_.span.end() - 1 - output : output - window_.span.begin;
    filter_.first[i] =
        axis_.source.at(std::min(static_cast<int>(center), axis_.source.span.size - 1));
    filter_.weights[2 * i] = 1 << kMinPrecisionBits;
  }
  const auto [low, high] = std::ranges::minmax(filter_.first);
  filter_.needed = {low, high - low + 1};
}

void FilterBuilder::weigh() {
  const bool bicubic = interpolation_ == Interpolation::kBicubic;
  const int inputs = axis_.source.span.size;
  const double scale = static_cast<double>(inputs) / axis_.size;
  const double stretch = std::max(scale, 1.0);
  const double shrink = 1 / stretch;
  const double support = (bicubic ? 2 : 1) * stretch;
  const int taps = 2 * static_cast<int>(std::ceil(support));
  const system::MemoryClaim claim(
      filter_.first.size() * taps * (sizeof(double) + sizeof(std::int16_t)),
      system::MemoryClaim::kForSample);
  exact_.assign(filter_.first.size() * taps, 0);

  int low = axis_.source.span.end();
  int high = 0;
  for (int i = 0; i < filter_.outputs(); ++i) {
    const double center = (window_.at(i) + 0.5) * scale;
    const int begin = std::max(static_cast<int>(center - support + 0.5), 0);
    const int count =
        std::min(std::min(static_cast<int>(center + support + 0.5), inputs) - begin, taps);
    double* weights = &exact_[static_cast<std::size_t>(i) * taps];
    double total = 0;
    for (int tap = 0; tap < count; ++tap) {
      const double distance = std::abs(begin + tap + 0.5 - center) * shrink;
      weights[tap] = bicubic ? cubic(distance) : triangle(distance);
      total += weights[tap];
    }
    const double norm = 1 / total;
    for (int tap = 0; tap < count; ++tap) weights[tap] *= norm;
    if (axis_.source.flipped) std::reverse(weights, weights + count);
    filter_.first[i] = std::min(axis_.source.at(begin), axis_.source.at(begin + count - 1));
    low = std::min(low, filter_.first[i]);
    high = std::max(high, filter_.first[i] + count);
  }

  // No weight reaches 1.5 / stretch. Going by the real ones would let the window change the pixels.
  const int bits = std::min(kMinPrecisionBits + std::ilogb(stretch * 4 / 3), kMaxPrecisionBits);
  filter_.taps = taps;
  filter_.precision_bits = bits;
  filter_.overshoots = bicubic;
  filter_.needed = {low, high - low};
  filter_.weights.resize(exact_.size());
  const double unit = 1 << bits;
  for (std::size_t start = 0; start < exact_.size(); start += taps) {
    // Rounding the running sum keeps the total exact, so flat areas keep their level.
    double sum = 0;
    int given = 0;
    for (std::size_t tap = start; tap < start + taps; ++tap) {
      sum += exact_[tap];
      const int due = static_cast<int>((sum + 1) * unit + 0.5) - (1 << bits);
      filter_.weights[tap] = static_cast<std::int16_t>(due - given);
      given = due;
    }
  }
}

}  // namespace stoker::ops
