#include "server/ops/filter.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "server/system/memory_claim.h"

namespace stoker::ops {
namespace {

// The order of these operations is Pillow's, since a last bit can decide a weight's rounding.

double triangle(double at) { return std::max(1 - std::abs(at), 0.0); }

/// Keys' cubic with a = -0.5.
double cubic(double at) {
  const double distance = std::abs(at);
  const double near = (1.5 * distance - 2.5) * distance * distance + 1;
  const double far = ((-0.5 * distance + 2.5) * distance - 4) * distance + 2;
  return distance < 1 ? near : distance < 2 ? far : 0;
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
        support_(radius * std::max(scale_, 1.0)),
        shrink_(1 / std::max(scale_, 1.0)) {}

  int begin_of(int output) const {
    return std::min(std::max(static_cast<int>(center_of(output) - support_ + 0.5), 0), inputs_ - 1);
  }
  int end_of(int output) const {
    return std::max(std::min(static_cast<int>(center_of(output) + support_ + 0.5), inputs_),
                    begin_of(output) + 1);
  }
  /// It has yet to be divided by the sum of the output's.
  double weigh(int output, int input) const {
    return kKernel((input - center_of(output) + 0.5) * shrink_);
  }

  /// As many as leave torch's largest weight within 16 bits.
  int torch_precision_bits(int outputs) const {
    double largest = 0;
    for (int output = 0; output < outputs; ++output) {
      double total = 0;
      double most = 0;
      for (int input = begin_of(output), end = end_of(output); input < end; ++input) {
        const double weight = weigh(output, input);
        total += weight;
        most = std::max(most, weight);
      }
      largest = std::max(largest, most / (total == 0 ? 1 : total));
    }
    int bits = 1;
    while (bits < Filter::kPrecisionBits && rounded(largest * (2 << bits)) < 1 << 15) ++bits;
    return bits;
  }

 private:
  double center_of(int output) const { return origin_ + (output + 0.5) * scale_; }

  int inputs_;
  double origin_;
  double scale_;
  double support_;
  double shrink_;
};

/// AxisView::at() as a line, which vectorises.
struct Coordinates {
  explicit Coordinates(const AxisView& view) : origin(view.at(0)), step(view.flipped ? -1 : 1) {}

  int at(int index) const { return origin + step * index; }
  int index_of(int coordinate) const { return step * (coordinate - origin); }

  int origin;
  int step;
};

/// Takes the lowest digit off the number.
int take_digit(int& number, int bits) {
  const int rest = (number + (1 << (bits - 1))) >> bits;
  return std::exchange(number, rest) - rest * (1 << bits);
}

}  // namespace

const Filter& FilterBuilder::build(const Step::Axis& axis, const AxisView& window,
                                   Resampling resampling) {
  if (axis == axis_ && window == window_ && resampling == resampling_) return filter_;
  axis_ = axis;
  window_ = window;
  resampling_ = resampling;
  try {
    for (auto* each : {&filter_.first_pairs, &filter_.pair_counts, &begins_, &ends_}) {
      each->resize(window.span.size);
    }
    const Interpolation interpolation = resampling.interpolation;
    if (interpolation == Interpolation::kNearest) pick_nearest();
    if (interpolation == Interpolation::kBox) weigh<rectangle>(0.5);
    if (interpolation == Interpolation::kBilinear) weigh<triangle>(1);
    if (interpolation == Interpolation::kHamming) weigh<hamming>(1);
    if (interpolation == Interpolation::kBicubic) weigh<cubic>(2);
    if (interpolation == Interpolation::kLanczos) weigh<lanczos>(3);
    split_into_digits();
  } catch (...) {
    axis_ = {};
    throw;
  }
  return filter_;
}

void FilterBuilder::pick_nearest() {
  // Pillow adds the step up, so its rounding errors decide between two columns.
  const double step = scale_of(axis_);
  double center = axis_.shown.value_or(Extent()).begin + step / 2;
  for (int output = 0; output < window_.span.end(); ++output, center += step) {
    if (output < window_.span.begin) continue;
    begins_[Coordinates(window_).index_of(output)] =
        axis_.source.at(std::min(static_cast<int>(center), axis_.source.span.size - 1));
  }
  const auto [low, high] = std::ranges::minmax(begins_);
  filter_.needed = {low, high - low + 1};
  const std::size_t outputs = begins_.size();
  filter_.weights.assign(2 * outputs, 0);
  for (std::size_t i = 0; i < outputs; ++i) {
    filter_.first_pairs[i] = (begins_[i] - low) / 2;
    filter_.pair_counts[i] = 1;
    filter_.weights[(begins_[i] - low) % 2 * outputs + i] = 1 << Filter::kPrecisionBits;
  }
}

// Each loop runs over the outputs, so that the compiler vectorises it.
template <double (*kKernel)(double)>
void FilterBuilder::weigh(double radius) {
  const Weigher<kKernel> weigher(axis_, radius);
  const Coordinates window(window_);
  const Coordinates source(axis_.source);
  const int outputs = filter_.outputs();
  int* __restrict begins = begins_.data();
  int* __restrict ends = ends_.data();
  for (int i = 0; i < outputs; ++i) {
    begins[i] = weigher.begin_of(window.at(i));
    ends[i] = weigher.end_of(window.at(i));
  }
  const int one_end = source.at(std::min(begins[0], begins[outputs - 1]));
  const int other_end = source.at(std::max(ends[0], ends[outputs - 1]) - 1);
  const int low = std::min(one_end, other_end);
  filter_.needed = {low, std::abs(other_end - one_end) + 1};

  int* __restrict first_pairs = filter_.first_pairs.data();
  int* __restrict pair_counts = filter_.pair_counts.data();
  int taps = 0;
  for (int i = 0; i < outputs; ++i) {
    const int one = (source.at(begins[i]) - low) >> 1;
    const int other = (source.at(ends[i] - 1) - low) >> 1;
    first_pairs[i] = std::min(one, other);
    pair_counts[i] = std::abs(other - one) + 1;
    taps = std::max(taps, 2 * pair_counts[i]);
  }
  const std::size_t count = static_cast<std::size_t>(taps) * outputs;
  const system::MemoryClaim claim(
      count * (sizeof(double) + sizeof(int) + sizeof(Filter::Digits) / 2),
      system::MemoryClaim::kForSample);
  exact_.resize(count);
  filter_.weights.resize(count);
  filter_.digits.resize(count / 2);
  totals_.assign(outputs, 0);

  double* __restrict totals = totals_.data();
  for (int turn = 0; turn < taps; ++turn) {
    // Pillow adds them up in the view's order.
    const int tap = axis_.source.flipped ? taps - 1 - turn : turn;
    double* __restrict exact = &exact_[static_cast<std::size_t>(tap) * outputs];
    for (int i = 0; i < outputs; ++i) {
      const int input = source.index_of(low + 2 * first_pairs[i] + tap);
      const int counts = static_cast<int>(input >= begins[i]) & static_cast<int>(input < ends[i]);
      exact[i] = weigher.weigh(window.at(i), input) * counts;
      totals[i] += exact[i];
    }
  }
  for (int i = 0; i < outputs; ++i) totals[i] = totals[i] == 0 ? 1 : totals[i];

  const int bits = resampling_.arithmetic == Arithmetic::kTorch
                       ? weigher.torch_precision_bits(axis_.size)
                       : Filter::kPrecisionBits;
  for (std::size_t start = 0; start < count; start += outputs) {
    const double* __restrict exact = &exact_[start];
    int* __restrict weights = &filter_.weights[start];
    for (int i = 0; i < outputs; ++i) {
      weights[i] = rounded(exact[i] / totals[i] * (1 << bits)) << (Filter::kPrecisionBits - bits);
    }
  }
}

void FilterBuilder::split_into_digits() {
  const std::size_t outputs = filter_.outputs();
  filter_.digits.resize(filter_.weights.size() / 2);
  const auto as_pair = [](unsigned even, unsigned odd) {
    const unsigned pair = (even & 255) | (odd & 255) << 8;
    return pair | pair << 16;
  };
  for (std::size_t start = 0; start < filter_.digits.size(); start += outputs) {
    const int* __restrict weights = &filter_.weights[2 * start];
    Filter::Digits* __restrict digits = &filter_.digits[start];
    for (std::size_t i = 0; i < outputs; ++i) {
      int even = weights[i];
      int odd = weights[outputs + i];
      for (std::size_t place = 0; place < Filter::kDigitBits.size(); ++place) {
        const int bits = Filter::kDigitBits[place];
        digits[i][place] = as_pair(take_digit(even, bits), take_digit(odd, bits));
      }
      digits[i].back() = as_pair(even, odd);
    }
  }
}

}  // namespace stoker::ops
