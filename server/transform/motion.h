#pragma once
// torchvision's rotate() and affine(), as warps. Angles are in degrees, and a centre defaults to
// the image's.

#include <optional>

#include "server/ops/warp.h"
#include "server/transform/transform.h"

namespace stoker::transform {

using Sampling = proto::Transform::Warp;

struct Motion {
  double angle = 0;
  ops::Point shift = {};
  double scale = 1;
  ops::Point shear = {};
  std::optional<ops::Point> center = std::nullopt;
};

/// Throws ConfigError.
void check_sampling(const Sampling& sampling, const Images& images);

/// Returns the operation that it has added.
proto::Operation::Warp& move(ChainBuilder& image, const Motion& motion, const Sampling& sampling);

/// Counter-clockwise. Throws ConfigError if it would expand the image past the limit.
void rotate(ChainBuilder& image, double angle, std::optional<ops::Point> center, bool expands,
            const Sampling& sampling);

}  // namespace stoker::transform
