#pragma once
// Colour steps, blurs and warps, one level at a time and in Pillow's own arithmetic.

#include <array>

#include "proto/program.pb.h"
#include "tests/server/ops/noise_images.h"

namespace stoker::ops {

std::array<int, 3> turn_hue_slowly(int red, int green, int blue, int shift);

/// The result has the image's size.
Levels apply_slowly(const proto::Operation& operation, const Shape& shape, const Levels& levels);

}  // namespace stoker::ops
