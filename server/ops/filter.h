#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "server/ops/geometry.h"

namespace stoker::ops {

/// Pillow's resampling weights for one axis, in fixed point. Inputs are taken in pairs, counted
/// from the beginning of the needed span, so the input after that span must be readable.
struct Filter {
  /// A weight of 1 is 1 << kPrecisionBits.
  static constexpr int kPrecisionBits = 22;
  /// A weight is split into signed digits of these widths, from the lowest on. The last has the
  /// rest. With any of them, a sum over four levels fits 16 bits.
  static constexpr std::array kDigitBits{6, 5, 5};
  /// Each holds the digit for a pair's two inputs, twice over.
  using Digits = std::array<std::uint32_t, 4>;

  /// The part of the source image that is read.
  Span needed;
  /// For each output: the first pair that it draws on, and how many.
  std::vector<int> first_pairs;
  std::vector<int> pair_counts;
  /// As [input from the first pair on][output].
  std::vector<int> weights;
  /// The same, as [pair][output].
  std::vector<Digits> digits;

  int outputs() const { return static_cast<int>(first_pairs.size()); }
};

/// Keeps its memory from call to call, and its result while the arguments stay the same.
class FilterBuilder {
 public:
  struct Request {
    Step::Axis axis;
    AxisView window;
    Resampling resampling;

    bool operator==(const Request&) const = default;
  };
  struct Scratch {
    /// For each output, the inputs of the axis's view that it draws on.
    std::vector<int> begins;
    std::vector<int> ends;
    std::vector<double> totals;
    /// As Filter::weights, but not yet divided by their totals.
    std::vector<double> exact;
  };

  /// For the outputs in `window`, in its direction. No tap lies outside the axis's source.
  const Filter& build(const Step::Axis& axis, const AxisView& window, Resampling resampling);
  const Filter& filter() const { return filter_; }

 private:
  Request last_;
  Scratch scratch_;
  Filter filter_;
};

}  // namespace stoker::ops
