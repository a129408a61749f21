#pragma once
// The steps from which torchvision's automatic augmentations choose.

#include "server/transform/motion.h"

namespace stoker::transform {

/// In torchvision's order.
enum class PolicyStep : std::uint8_t {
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
  kInvert,
};

/// What the highest magnitude means.
struct MagnitudeLimits {
  double shear;
  ops::Point shift;
  double angle;
  double enhancement;
  int dropped_bits;

  /// Those of the AutoAugment paper.
  static MagnitudeLimits usual(const Shape& image) {
    return {0.3, {150.0 / 331 * image.width, 150.0 / 331 * image.height}, 30, 0.9, 4};
  }
};

struct Magnitude {
  MagnitudeLimits limits;
  int bin;
  int bins;
};

/// Draws the magnitude's sign.
void add_policy_step(PolicyStep step, const Magnitude& magnitude, const Sampling& sampling,
                     ChainBuilder& image);

}  // namespace stoker::transform
