#pragma once

// Pillow's affine transform, level for level.

#include <array>

#include "server/ops/canvas.h"

namespace stoker::ops {

struct Point {
  double x = 0;
  double y = 0;
};

/// From a point of the result to the point of the image that it shows.
struct Affine {
  std::array<double, 6> terms;

  Point operator()(double x, double y) const {
    return {terms[0] * x + terms[1] * y + terms[2], terms[3] * x + terms[4] * y + terms[5]};
  }
};

struct Sampler {
  Interpolation interpolation = Interpolation::kNearest;
  Color fill{};
};

void warp(Canvas& canvas, const Affine& affine, int width, int height, const Sampler& sampler);

}  // namespace stoker::ops
