#pragma once

// The transforms that crop, flip, pad and resize, as changes to a Geometry, with torchvision's
// rounding and distributions.

#include <optional>
#include <span>

#include "common/random.h"
#include "server/augment/geometry.h"

namespace stoker {

namespace proto {
class Transform;
}

/// False, with nothing done, for a transform of another kind. `mask_fill` replaces the transform's
/// fill and its interpolation. Throws ConfigError if the transform does not suit this image.
bool reframe(const proto::Transform& transform, Random& random, Geometry& geometry,
             std::optional<std::uint8_t> mask_fill = std::nullopt);

/// From no level, which is black, one for all channels, or one for each.
Color fill_color(std::span<const int> levels, std::optional<std::uint8_t> mask_fill);
/// Python's round(): ties go to the even neighbour.
int round_even(double value);
Box random_box(const Shape& shape, int width, int height, Random& random);

}  // namespace stoker
