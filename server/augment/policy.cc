#include "server/augment/policy.h"

#include <cmath>
#include <numbers>

#include "server/augment/framing.h"
#include "server/augment/histogram.h"
#include "server/augment/motion.h"
#include "server/augment/tone.h"

namespace stoker {
namespace {

enum class Operation : std::uint8_t {
  kIdentity,
  kShearX,
  kShearY,
  kTranslateX,
  kTranslateY,
  kRotate,
  kBrightness,
  kColor,
  kContrast,
  kSharpness,
  kPosterize,
  kSolarize,
  kAutoContrast,
  kEqualize,
};
constexpr int kOperations = 14;

/// What the highest magnitude means.
struct Reach {
  double shear;
  Point shift;
  double angle;
  double enhancement;
  int dropped_bits;
};

Reach reach_of(const proto::Transform::RandAugment& policy, const Shape& shape) {
  if (!policy.has_magnitude()) return {0.99, {32, 32}, 135, 0.99, 6};
  return {0.3, {150.0 / 331 * shape.width, 150.0 / 331 * shape.height}, 30, 0.9, 4};
}

/// torch.linspace()[index], which works in floats from the nearer end.
double magnitude_at(double first, double last, int index, int bins) {
  const double step =
      (static_cast<float>(last) - static_cast<float>(first)) / static_cast<float>(bins - 1);
  return static_cast<float>(index < bins / 2
                                ? static_cast<float>(first) + step * index
                                : static_cast<float>(last) - step * (bins - 1 - index));
}

}  // namespace

void apply_policy(const proto::Transform::RandAugment& policy, Random& random, Canvas& canvas,
                  const Sampler& sampler, bool is_mask) {
  const int bins = policy.bins();
  const Reach reach = reach_of(policy, canvas.shape());
  for (int round = 0; round < policy.operations(); ++round) {
    const auto operation = static_cast<Operation>(random.below(kOperations));
    const int bin = policy.has_magnitude() ? policy.magnitude() : random.below(bins);
    const double sign = random.below(2) == 0 ? 1 : -1;
    if (is_mask && operation > Operation::kRotate) continue;

    const auto up_to = [&](double most) { return sign * magnitude_at(0, most, bin, bins); };
    const double shear = std::atan(up_to(reach.shear)) * (180 / std::numbers::pi);
    const auto factor = static_cast<float>(1 + up_to(reach.enhancement));
    switch (operation) {
      case Operation::kIdentity:
        break;
      case Operation::kShearX:
        move(canvas, {.shear = {shear, 0}, .center = Point()}, sampler);
        break;
      case Operation::kShearY:
        move(canvas, {.shear = {0, shear}, .center = Point()}, sampler);
        break;
      // Whole steps give the same pixels under any filter.
      case Operation::kTranslateX:
        move(canvas, {.shift = {std::trunc(up_to(reach.shift.x)), 0}}, {.fill = sampler.fill});
        break;
      case Operation::kTranslateY:
        move(canvas, {.shift = {0, std::trunc(up_to(reach.shift.y))}}, {.fill = sampler.fill});
        break;
      case Operation::kRotate:
        rotate(canvas, up_to(reach.angle), std::nullopt, false, sampler);
        break;
      case Operation::kBrightness:
        adjust_brightness(canvas, factor);
        break;
      case Operation::kColor:
        adjust_saturation(canvas, factor);
        break;
      case Operation::kContrast:
        adjust_contrast(canvas, factor);
        break;
      case Operation::kSharpness:
        adjust_sharpness(canvas, factor);
        break;
      case Operation::kPosterize:
        posterize(canvas, 8 - round_even(static_cast<float>(bin) /
                                         static_cast<float>((bins - 1.0) / reach.dropped_bits)));
        break;
      case Operation::kSolarize:
        solarize(canvas, magnitude_at(255, 0, bin, bins));
        break;
      case Operation::kAutoContrast:
        stretch_contrast(canvas);
        break;
      case Operation::kEqualize:
        equalize(canvas);
        break;
    }
  }
}

}  // namespace stoker
