#pragma once

#include <optional>

#include "common/random.h"
#include "common/touch.h"
#include "server/augment/motion.h"
#include "server/augment/validation.h"

namespace stoker {

/// Draws each transform's parameters as torchvision does, and applies it to one image. With the
/// same random numbers, a mask goes through the same crops and moves, and keeps its values.
class Augmenter {
 public:
  /// `part` is that of the dataset which the sample comes from.
  Augmenter(Canvas& canvas, Random& random, int part,
            std::optional<std::uint8_t> mask_fill = std::nullopt)
      : canvas_(canvas), random_(random), part_(part), mask_fill_(mask_fill) {}

  /// They must have been validated. Throws ConfigError if one does not suit this image.
  void apply(const Transforms& transforms, int first = 0);
  /// What is left for the finishing step to erase.
  const Erasure& erasure() const { return erasure_; }

 private:
  void apply(const proto::Transform& transform);
  double draw(const proto::Interval& interval) {
    return random_.uniform(interval.min(), interval.max());
  }
  Sampler sampler_of(const proto::Transform::Warp& warp) const;
  void jitter(const proto::Transform::ColorJitter& jitter);
  void move_at_random(const proto::Transform::RandomAffine& affine);
  void erase(const proto::Transform::Erase& erase);
  void choose(const proto::Transform::Choice& choice);

  Canvas& canvas_;
  Random& random_;
  int part_;
  std::optional<std::uint8_t> mask_fill_;
  Erasure erasure_;
};

}  // namespace stoker
