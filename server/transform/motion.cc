#include "server/transform/motion.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "common/fail.h"
#include "common/span_of.h"

namespace stoker::transform {
namespace {

using ops::Affine;
using ops::Point;

double radians(double degrees) { return degrees * (std::numbers::pi / 180); }

Point middle_of(const Shape& shape) { return {shape.width / 2.0, shape.height / 2.0}; }

/// Makes the result's origin show what `origin` showed, moved on by `offset`.
void translate(Affine& affine, Point origin, Point offset = {}) {
  const Point moved = affine(origin.x, origin.y);
  affine.terms[2] = moved.x + offset.x;
  affine.terms[5] = moved.y + offset.y;
}

proto::Operation::Warp& add_warp(ChainBuilder& image, const Affine& affine, const Shape& result,
                                 const Sampling& sampling) {
  proto::Operation::Warp& warp = *image.add().mutable_warp();
  warp.mutable_size()->set_width(result.width);
  warp.mutable_size()->set_height(result.height);
  warp.mutable_matrix()->Add(affine.terms.begin(), affine.terms.end());
  warp.set_interpolation(sampling.interpolation());
  *warp.mutable_fill() = sampling.fill();
  return warp;
}

}  // namespace

void check_sampling(const Sampling& sampling, const Images& images) {
  ops::check_interpolation(sampling.interpolation());
  ops::check_fill("fill", span_of(sampling.fill()), images.shape);
  if (!sampling.center().empty() && sampling.center_size() != 2) {
    throw ConfigError("center is not (x, y)");
  }
  for (const double coordinate : sampling.center()) {
    ops::check_range("center", coordinate, -ops::kHuge, ops::kHuge);
  }
}

proto::Operation::Warp& move(ChainBuilder& image, const Motion& motion, const Sampling& sampling) {
  const Shape shape = image.shape();
  const double turn = radians(motion.angle);
  const double shear_y = radians(motion.shear.y);
  const double slant = std::tan(radians(motion.shear.x));
  const double a = std::cos(turn - shear_y) / std::cos(shear_y);
  const double b = -std::cos(turn - shear_y) * slant / std::cos(shear_y) - std::sin(turn);
  const double c = std::sin(turn - shear_y) / std::cos(shear_y);
  const double d = -std::sin(turn - shear_y) * slant / std::cos(shear_y) + std::cos(turn);
  Affine affine{{d, -b, 0, -c, a, 0}};
  for (double& term : affine.terms) term /= motion.scale;
  const Point center = motion.center.value_or(middle_of(shape));
  translate(affine, {-center.x - motion.shift.x, -center.y - motion.shift.y}, center);
  return add_warp(image, affine, shape, sampling);
}

void rotate(ChainBuilder& image, double angle, std::optional<Point> center, bool expands,
            const Sampling& sampling) {
  Shape shape = image.shape();
  angle -= 360 * std::floor(angle / 360);
  // To 15 places, as in Pillow, so that right angles are exact.
  const auto rounded = [](double value) {
    return static_cast<double>(std::round(value * 1e15L) / 1e15L);
  };
  const double cosine = rounded(std::cos(-radians(angle)));
  const double sine = rounded(std::sin(-radians(angle)));
  Affine affine{{cosine, sine, 0, -sine, cosine, 0}};
  const Point pivot = center.value_or(middle_of(shape));
  translate(affine, {-pivot.x, -pivot.y}, pivot);
  if (expands) {
    const std::array corners{affine(0, 0), affine(shape.width, 0), affine(0, shape.height),
                             affine(shape.width, shape.height)};
    const auto extent = [&](double Point::* axis) {
      const auto [low, high] = std::ranges::minmax(corners, {}, axis);
      const bool is_transposed = !center && sine * cosine == 0;
      return is_transposed ? high.*axis - low.*axis : std::ceil(high.*axis) - std::floor(low.*axis);
    };
    const Point size{extent(&Point::x), extent(&Point::y)};
    if (size.x * size.y > kMaxPixels) {
      fail<ConfigError>("rotating would expand it past the limit of {} pixels", kMaxPixels);
    }
    translate(affine, {-(size.x - shape.width) / 2, -(size.y - shape.height) / 2});
    shape = {static_cast<int>(size.x), static_cast<int>(size.y)};
  }
  add_warp(image, affine, shape, sampling);
}

}  // namespace stoker::transform
