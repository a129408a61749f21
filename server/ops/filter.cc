#include "server/ops/filter.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "server/system/memory_claim.h"

namespace stoker::ops {
namespace {

/// Leaves room in 16 bits for a weight just under 2.
constexpr int kMinPrecisionBits = 14;
/// Leaves room in 32 bits for a sum of bytes that overshoots.
constexpr int kMaxPrecisionBits = 22;

// The order of these operations is Pillow's, since a last bit can decide a weight's rounding.

double triangle(double at) { return std::max(1 - std::abs(at), 0.0); }

/// Keys' cubic with a = -0.5.
double cubic(double at) {
  const double distance = std::abs(at);
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  return distance < 2 ? ((-0.5 * distance + 2.5) * distance - 4) * distance + 2 : 0;
}

double rectangle(double at) { return at > -0.5 && at <= 0.5 ? 1 : 0; }

double sinc(double at) {
  const double angle = at * std::numbers::pi;
  return at == 0 ? 1 : std::sin(angle) / angle;
}

double hamming(double at) {
  const double distance = std::abs(at);
  if (distance == 0) return 1;
  return distance < 1 ? sinc(distance) * (0.54F + 0.46F * std::cos(distance * std::numbers::pi))
                      : 0;
}

double lanczos(double at) { return at >= -3 && at < 3 ? sinc(at) * sinc(at / 3) : 0; }

int rounded(double value) { return static_cast<int>(value + std::copysign(0.5, value)); }

/// Pillow has a box's sides as floats, and subtracts them as such.
double scale_of(const Step::Axis& axis) {
  const double shown =
      axis.shown ? static_cast<double>(axis.shown->end - axis.shown->begin) : axis.source.span.size;
  return shown / axis.size;
}

/// A filter of that radius, laid over one axis.
template <double (*kKernel)(double)>
class Weigher {
 public:
  Weigher(const Step::Axis& axis, double radius)
      : inputs_(axis.source.span.size),
        origin_(axis.shown.value_or(Extent()).begin),
        scale_(scale_of(axis)),
        support_(radius * stretch()) {}

  Span inputs_of(int output) const {
    const double center = center_of(output);
    const int begin = std::clamp(static_cast<int>(center - support_ + 0.5), 0, inputs_ - 1);
    const int end = std::min(static_cast<int>(center + support_ + 0.5), inputs_);
    return {begin, std::max(end - begin, 1)};
  }

  /// Gives their sum, by which they have yet to be divided.
  double weigh(int output, Span inputs, double* weights) const {
    const double center = center_of(output);
    const double shrink = 1 / stretch();
    double total = 0;
    for (int tap = 0; tap < inputs.size; ++tap) {
      total += weights[tap] = kKernel((inputs.begin + tap - center + 0.5) * shrink);
    }
    return total == 0 ? 1 : total;
  }

  double largest_weight(int outputs) const {
    std::vector<double> weights;
    double largest = 0;
    for (int output = 0; output < outputs; ++output) {
      const Span inputs = inputs_of(output);
      weights.resize(inputs.size);
      const double total = weigh(output, inputs, weights.data());
      largest = std::max(largest, std::ranges::max(weights) / total);
    }
    return largest;
  }

 private:
  double stretch() const { return std::max(scale_, 1.0); }
  double center_of(int output) const { return origin_ + (output + 0.5) * scale_; }

  int inputs_;
  double origin_;
  double scale_;
  double support_;
};

}  // namespace

const Filter& FilterBuilder::build(const Step::Axis& axis, const AxisView& window,
                                   Resampling resampling) {
  if (axis == axis_ && window == window_ && resampling == resampling_) return filter_;
  filter_.first.resize(window.span.size);
  filter_.low_weights.clear();
  axis_ = axis;
  window_ = window;
  resampling_ = resampling;
  try {
    const Interpolation interpolation = resampling.interpolation;
    if (interpolation == Interpolation::kNearest) pick_nearest();
    if (interpolation == Interpolation::kBox) weigh<rectangle>(0.5);
    if (interpolation == Interpolation::kBilinear) weigh<triangle>(1);
    if (interpolation == Interpolation::kHamming) weigh<hamming>(1);
    if (interpolation == Interpolation::kBicubic) weigh<cubic>(2);
    if (interpolation == Interpolation::kLanczos) weigh<lanczos>(3);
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
  const double step = scale_of(axis_);
  double center = axis_.shown.value_or(Extent()).begin + step / 2;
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

template <double (*kKernel)(double)>
void FilterBuilder::weigh(double radius) {
  const Weigher<kKernel> weigher(axis_, radius);
  int taps = 0;
  for (int i = 0; i < filter_.outputs(); ++i) {
    taps = std::max(taps, weigher.inputs_of(window_.at(i)).size);
  }
  taps += taps % 2;
  const system::MemoryClaim claim(
      filter_.first.size() * taps * (sizeof(double) + 2 * sizeof(std::int16_t)),
      system::MemoryClaim::kForSample);
  exact_.assign(filter_.first.size() * taps, 0);

  int low = axis_.source.span.end();
  int high = 0;
  for (int i = 0; i < filter_.outputs(); ++i) {
    const Span inputs = weigher.inputs_of(window_.at(i));
    const std::span weights(&exact_[static_cast<std::size_t>(i) * taps], inputs.size);
    const double total = weigher.weigh(window_.at(i), inputs, weights.data());
    for (double& weight : weights) weight /= total;
    if (axis_.source.flipped) std::ranges::reverse(weights);
    filter_.first[i] = std::min(axis_.source.at(inputs.begin), axis_.source.at(inputs.end() - 1));
    low = std::min(low, filter_.first[i]);
    high = std::max(high, filter_.first[i] + inputs.size);
  }

  filter_.taps = taps;
  // Weights that are rounded one by one add up to a little more than 1, which shows if they are
  // many.
  filter_.overshoots = radius > 1 || taps > 16;
  filter_.needed = {low, high - low};
  filter_.weights.resize(exact_.size());
  if (resampling_.arithmetic == Arithmetic::kTorch) {
    round_as_torch(weigher.largest_weight(axis_.size));
  } else {
    round_as_pillow();
  }
}

void FilterBuilder::round_as_pillow() {
  filter_.precision_bits = kMaxPrecisionBits;
  filter_.low_weights.resize(exact_.size());
  for (std::size_t i = 0; i < exact_.size(); ++i) {
    const int weight = rounded(exact_[i] * (1 << kMaxPrecisionBits));
    filter_.weights[i] = static_cast<std::int16_t>(weight >> 8);
    filter_.low_weights[i] = static_cast<std::int16_t>(weight & 255);
  }
}

void FilterBuilder::round_as_torch(double largest) {
  int bits = 1;
  while (bits < kMaxPrecisionBits && rounded(largest * (2 << bits)) < 1 << 15) ++bits;
  filter_.precision_bits = bits;
  for (std::size_t i = 0; i < exact_.size(); ++i) {
    filter_.weights[i] = static_cast<std::int16_t>(rounded(exact_[i] * (1 << bits)));
  }
}

}  // namespace stoker::ops
