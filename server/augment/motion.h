#pragma once

// torchvision's rotate() and affine(). Angles are in degrees, and a centre defaults to the image's.

#include <optional>

#include "server/augment/warp.h"

namespace stoker {

struct Motion {
  double angle = 0;
  Point shift = {};
  double scale = 1;
  Point shear = {};
  std::optional<Point> center = std::nullopt;
};

void move(Canvas& canvas, const Motion& motion, const Sampler& sampler);
/// Counter-clockwise. Throws ConfigError if it would expand the image past the limit.
void rotate(Canvas& canvas, double angle, std::optional<Point> center, bool expands,
            const Sampler& sampler);

}  // namespace stoker
