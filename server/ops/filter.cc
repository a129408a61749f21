#include "server/ops/filter.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "server/system/memory_claim.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/ops/filter.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::ops::HWY_NAMESPACE {
namespace {

using Request = FilterBuilder::Request;
using Scratch = FilterBuilder::Scratch;

// The order of these operations is Pillow's, since a last bit can decide a weight's rounding.

double triangle(double at) { return std::max(1 - std::abs(at), 0.0); }

/// Keys' cubic with a = -0.5.
double cubic(double at) {
  const double distance = std::abs(at);
  const double near = (1.5 * distance - 2.5) * distance * distance + 1;
  // Where it ends, it is exactly 0.
  const double within = std::min(distance, 2.0);
  const double far = ((-0.5 * within + 2.5) * within - 4) * within + 2;
  return distance < 1 ? near : far;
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

void pick_nearest(const Request& request, Scratch& scratch, Filter& filter) {
  // Pillow adds the step up, so its rounding errors decide between two columns.
  const double step = scale_of(request.axis);
  double center = request.axis.shown.value_or(Extent()).begin + step / 2;
  for (int output = 0; output < request.window.span.end(); ++output, center += step) {
    if (output < request.window.span.begin) continue;
    scratch.begins[Coordinates(request.window).index_of(output)] = request.axis.source.at(
        std::min(static_cast<int>(center), request.axis.source.span.size - 1));
  }
  const auto [low, high] = std::ranges::minmax(scratch.begins);
  filter.needed = {low, high - low + 1};
  const std::size_t outputs = scratch.begins.size();
  filter.weights.assign(2 * outputs, 0);
  for (std::size_t i = 0; i < outputs; ++i) {
    filter.first_pairs[i] = (scratch.begins[i] - low) / 2;
    filter.pair_counts[i] = 1;
    filter.weights[(scratch.begins[i] - low) % 2 * outputs + i] = 1 << Filter::kPrecisionBits;
  }
}

// Each loop runs over the outputs, so that the compiler vectorises it.
template <double (*kKernel)(double)>
void weigh(double radius, const Request& request, Scratch& scratch, Filter& filter) {
  const Weigher<kKernel> weigher(request.axis, radius);
  const Coordinates window(request.window);
  const Coordinates source(request.axis.source);
  const int outputs = filter.outputs();
  int* __restrict begins = scratch.begins.data();
  int* __restrict ends = scratch.ends.data();
  for (int i = 0; i < outputs; ++i) {
    begins[i] = weigher.begin_of(window.at(i));
    ends[i] = weigher.end_of(window.at(i));
  }
  const int one_end = source.at(std::min(begins[0], begins[outputs - 1]));
  const int other_end = source.at(std::max(ends[0], ends[outputs - 1]) - 1);
  const int low = std::min(one_end, other_end);
  filter.needed = {low, std::abs(other_end - one_end) + 1};

  int* __restrict first_pairs = filter.first_pairs.data();
  int* __restrict pair_counts = filter.pair_counts.data();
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
  scratch.exact.resize(count);
  filter.weights.resize(count);
  filter.digits.resize(count / 2);
  scratch.totals.assign(outputs, 0);

  double* __restrict totals = scratch.totals.data();
  for (int turn = 0; turn < taps; ++turn) {
    // Pillow adds them up in the view's order.
    const int tap = request.axis.source.flipped ? taps - 1 - turn : turn;
    double* __restrict exact = &scratch.exact[static_cast<std::size_t>(tap) * outputs];
    for (int i = 0; i < outputs; ++i) {
      const int input = source.index_of(low + 2 * first_pairs[i] + tap);
      const int counts = static_cast<int>(input >= begins[i]) & static_cast<int>(input < ends[i]);
      exact[i] = weigher.weigh(window.at(i), input) * counts;
      totals[i] += exact[i];
    }
  }
  for (int i = 0; i < outputs; ++i) totals[i] = totals[i] == 0 ? 1 : totals[i];

  const int bits = request.resampling.arithmetic == Arithmetic::kTorch
                       ? weigher.torch_precision_bits(request.axis.size)
                       : Filter::kPrecisionBits;
  for (std::size_t start = 0; start < count; start += outputs) {
    const double* __restrict exact = &scratch.exact[start];
    int* __restrict weights = &filter.weights[start];
    for (int i = 0; i < outputs; ++i) {
      weights[i] = rounded(exact[i] / totals[i] * (1 << bits)) << (Filter::kPrecisionBits - bits);
    }
  }
}

void split_into_digits(Filter& filter) {
  const std::size_t outputs = filter.outputs();
  filter.digits.resize(filter.weights.size() / 2);
  const auto as_pair = [](unsigned even, unsigned odd) {
    const unsigned pair = (even & 255) | (odd & 255) << 8;
    return pair | pair << 16;
  };
  for (std::size_t start = 0; start < filter.digits.size(); start += outputs) {
    const int* __restrict weights = &filter.weights[2 * start];
    Filter::Digits* __restrict digits = &filter.digits[start];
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

}  // namespace

void build_filter(const Request& request, Scratch& scratch, Filter& filter) {
  for (auto* each : {&filter.first_pairs, &filter.pair_counts, &scratch.begins, &scratch.ends}) {
    each->resize(request.window.span.size);
  }
  const Interpolation interpolation = request.resampling.interpolation;
  if (interpolation == Interpolation::kNearest) pick_nearest(request, scratch, filter);
  if (interpolation == Interpolation::kBox) weigh<rectangle>(0.5, request, scratch, filter);
  if (interpolation == Interpolation::kBilinear) weigh<triangle>(1, request, scratch, filter);
  if (interpolation == Interpolation::kHamming) weigh<hamming>(1, request, scratch, filter);
  if (interpolation == Interpolation::kBicubic) weigh<cubic>(2, request, scratch, filter);
  if (interpolation == Interpolation::kLanczos) weigh<lanczos>(3, request, scratch, filter);
  split_into_digits(filter);
}

}  // namespace stoker::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::ops {

HWY_EXPORT(build_filter);

const Filter& FilterBuilder::build(const Step::Axis& axis, const AxisView& window,
                                   Resampling resampling) {
  const Request request{axis, window, resampling};
  if (request == last_) return filter_;
  last_ = {};
  HWY_DYNAMIC_DISPATCH(build_filter)(request, scratch_, filter_);
  last_ = request;
  return filter_;
}

}  // namespace stoker::ops
#endif
