#pragma once

#include <vector>

#include "server/ops/geometry.h"

namespace stoker::ops {

/// For each output of one axis of a padding step, the input that it copies.
struct PadMap {
  static constexpr int kFill = -1;

  /// The part of the source image that is read; never empty. `inputs` count from its beginning.
  Span needed;
  std::vector<int> inputs;

  /// For the outputs in `window`, in its direction.
  void build(const Step::Axis& axis, const AxisView& window, PadMode mode);
};

/// The source must have selected the maps' needed spans.
void copy_padded(ImageReader& source, const PadMap& x, const PadMap& y, Color fill,
                 const PackedImage& out);

}  // namespace stoker::ops
