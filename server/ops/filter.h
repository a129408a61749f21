#pragma once

#include <cstdint>
#include <vector>

#include "server/ops/geometry.h"

namespace stoker::ops {

/// Pillow's resampling weights for one axis, in fixed point. Output i is the sum of `taps` inputs
/// from first[i] on. Unused taps weigh nothing, but are read, so up to `taps` inputs past the
/// needed span must be readable.
struct Filter {
  /// Even, since kernels take taps in pairs.
  int taps = 0;
  /// A weight of 1 is 1 << precision_bits.
  int precision_bits = 0;
  /// Whether a sum can leave the range of a byte.
  bool overshoots = false;
  /// The part of the source image that is read. `first` counts from its beginning.
  Span needed;
  std::vector<int> first;
  std::vector<std::int16_t> weights;
  /// For weights of over 16 bits: their lowest eight, which `weights` then lacks. Else empty.
  std::vector<std::int16_t> low_weights;

  int outputs() const { return static_cast<int>(first.size()); }
};

/// Keeps its memory from call to call, and its result while the arguments stay the same.
class FilterBuilder {
 public:
  /// For the outputs in `window`, in its direction. No tap lies outside the axis's source.
  const Filter& build(const Step::Axis& axis, const AxisView& window, Resampling resampling);
  const Filter& filter() const { return filter_; }

 private:
  void pick_nearest();
  template <double (*kKernel)(double)>
  void weigh(double radius);
  void round_as_pillow();
  void round_as_torch(double largest);

  Step::Axis axis_;
  AxisView window_;
  Resampling resampling_;
  Filter filter_;
  std::vector<double> exact_;
};

}  // namespace stoker::ops
