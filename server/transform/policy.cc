#include "server/transform/policy.h"

#include <cmath>
#include <numbers>

namespace stoker::transform {
namespace {

/// torch.linspace()[index], which works in floats from the nearer end.
double linspace_at(double first, double last, int index, int bins) {
  const double step =
      (static_cast<float>(last) - static_cast<float>(first)) / static_cast<float>(bins - 1);
  return static_cast<float>(index < bins / 2
                                ? static_cast<float>(first) + step * index
                                : static_cast<float>(last) - step * (bins - 1 - index));
}

}  // namespace

void add_policy_step(PolicyStep step, const Magnitude& magnitude, const Sampling& sampling,
                     ChainBuilder& image) {
  const MagnitudeLimits& limits = magnitude.limits;
  const double sign = image.random().below(2) == 0 ? 1 : -1;
  const auto up_to = [&](double most) {
    return sign * linspace_at(0, most, magnitude.bin, magnitude.bins);
  };
  const double shear = std::atan(up_to(limits.shear)) * (180 / std::numbers::pi);
  const auto factor = static_cast<float>(1 + up_to(limits.enhancement));
  // Whole steps give the same pixels under any filter.
  const auto shift = [&](double x, double y) {
    move(image, {.shift = {std::trunc(x), std::trunc(y)}}, sampling)
        .set_interpolation(proto::NEAREST);
  };
  switch (step) {
    case PolicyStep::kIdentity:
      return;
    case PolicyStep::kShearX:
      move(image, {.shear = {shear, 0}, .center = ops::Point()}, sampling);
      return;
    case PolicyStep::kShearY:
      move(image, {.shear = {0, shear}, .center = ops::Point()}, sampling);
      return;
    case PolicyStep::kTranslateX:
      return shift(up_to(limits.shift.x), 0);
    case PolicyStep::kTranslateY:
      return shift(0, up_to(limits.shift.y));
    case PolicyStep::kRotate:
      return rotate(image, up_to(limits.angle), std::nullopt, false, sampling);
    case PolicyStep::kBrightness:
      return image.add().set_brightness(factor);
    case PolicyStep::kColor:
      return image.add().set_saturation(factor);
    case PolicyStep::kContrast:
      return image.add().set_contrast(factor);
    case PolicyStep::kSharpness:
      return image.add().set_sharpness(factor);
    case PolicyStep::kPosterize:
      return image.add().set_posterize(
          8 - round_even(static_cast<float>(magnitude.bin) /
                         static_cast<float>((magnitude.bins - 1.0) / limits.dropped_bits)));
    case PolicyStep::kSolarize:
      return image.add().set_solarize(linspace_at(255, 0, magnitude.bin, magnitude.bins));
    case PolicyStep::kAutoContrast:
      image.add().mutable_autocontrast();
      return;
    case PolicyStep::kEqualize:
      image.add().mutable_equalize();
      return;
    case PolicyStep::kInvert:
      return image.add().set_solarize(0);
  }
}

}  // namespace stoker::transform
