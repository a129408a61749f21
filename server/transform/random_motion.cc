// The transforms that turn and shear.

#include "server/transform/motion.h"

namespace stoker::transform {
namespace {

std::optional<ops::Point> center_of(const Sampling& sampling) {
  if (sampling.center().empty()) return std::nullopt;
  return ops::Point{sampling.center(0), sampling.center(1)};
}

/// torch draws floats.
double draw_float(const proto::Interval& range, const ChainBuilder& image) {
  return static_cast<float>(image.draw(range));
}

class RandomRotation final : public Transform {
 public:
  RandomRotation(const proto::Transform& message, Images& images)
      : spec_(message.random_rotation()) {
    ops::check_interval("RandomRotation's degrees", spec_.degrees());
    check_sampling(spec_.warp(), images);
    if (spec_.expand()) forget_size(images);
  }

  void plan(ChainBuilder& image) const override {
    rotate(image, draw_float(spec_.degrees(), image), center_of(spec_.warp()), spec_.expand(),
           spec_.warp());
  }

 private:
  const proto::Transform::RandomRotation& spec_;
};

class RandomAffine final : public Transform {
 public:
  RandomAffine(const proto::Transform& message, Images& images) : spec_(message.random_affine()) {
    ops::check_interval("RandomAffine's degrees", spec_.degrees());
    ops::check_range("RandomAffine's translate", spec_.translate_x(), 0, 1);
    ops::check_range("RandomAffine's translate", spec_.translate_y(), 0, 1);
    if (spec_.has_scale()) ops::check_interval("RandomAffine's scale", spec_.scale(), ops::kTiny);
    ops::check_interval("RandomAffine's shear", spec_.shear_x());
    ops::check_interval("RandomAffine's shear", spec_.shear_y());
    check_sampling(spec_.warp(), images);
  }

  void plan(ChainBuilder& image) const override {
    const auto shift = [&](double most) -> double {
      return round_even(image.random().uniform(-most, most));
    };
    const Shape shape = image.shape();
    move(image,
         {draw_float(spec_.degrees(), image),
          {shift(spec_.translate_x() * shape.width), shift(spec_.translate_y() * shape.height)},
          spec_.has_scale() ? draw_float(spec_.scale(), image) : 1,
          {draw_float(spec_.shear_x(), image), draw_float(spec_.shear_y(), image)},
          center_of(spec_.warp())},
         spec_.warp());
  }

 private:
  const proto::Transform::RandomAffine& spec_;
};

const Registration<RandomRotation> kRandomRotation(proto::Transform::kRandomRotation);
const Registration<RandomAffine> kRandomAffine(proto::Transform::kRandomAffine);

}  // namespace
}  // namespace stoker::transform
