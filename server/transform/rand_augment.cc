#include "server/transform/policy.h"

namespace stoker::transform {
namespace {

/// Without a magnitude, this is TrivialAugmentWide.
class RandAugment final : public Transform {
 public:
  RandAugment(const proto::Transform& message, Images& images) : spec_(message.rand_augment()) {
    ops::check_range("num_ops", spec_.operations(), 0, kMaxTransforms);
    ops::check_range("num_magnitude_bins", spec_.bins(), 2, ops::kMaxSide);
    ops::check_range("the magnitude", spec_.magnitude(), 0, spec_.bins() - 1);
    check_sampling(spec_.warp(), images);
  }

  void plan(ChainBuilder& image) const override {
    constexpr int kSteps = static_cast<int>(PolicyStep::kEqualize) + 1;
    constexpr MagnitudeLimits kWide{0.99, {32, 32}, 135, 0.99, 6};
    const auto limits = spec_.has_magnitude() ? MagnitudeLimits::usual(image.shape()) : kWide;
    for (int round = 0; round < spec_.operations(); ++round) {
      const auto step = static_cast<PolicyStep>(image.random().below(kSteps));
      const int bin =
          spec_.has_magnitude() ? spec_.magnitude() : image.random().below(spec_.bins());
      add_policy_step(step, {limits, bin, spec_.bins()}, spec_.warp(), image);
    }
  }

 private:
  const proto::Transform::RandAugment& spec_;
};

const Registration<RandAugment> kRandAugment(proto::Transform::kRandAugment);

}  // namespace
}  // namespace stoker::transform
