#include "server/transform/policy.h"

namespace stoker::transform {
namespace {

namespace learnt {

using enum PolicyStep;

struct Step {
  PolicyStep step;
  double probability;
  int bin = 0;
};

/// An image gets one of these pairs of steps.
using Policy = std::array<std::array<Step, 2>, 25>;

/// From "AutoAugment: Learning Augmentation Strategies from Data", by Cubuk and others.
constexpr Policy kPolicies[] = {
    // ImageNet
    {{
        {{{kPosterize, 0.4, 8}, {kRotate, 0.6, 9}}}, {{{kSolarize, 0.6, 5}, {kAutoContrast, 0.6}}},
        {{{kEqualize, 0.8}, {kEqualize, 0.6}}},      {{{kPosterize, 0.6, 7}, {kPosterize, 0.6, 6}}},
        {{{kEqualize, 0.4}, {kSolarize, 0.2, 4}}},   {{{kEqualize, 0.4}, {kRotate, 0.8, 8}}},
        {{{kSolarize, 0.6, 3}, {kEqualize, 0.6}}},   {{{kPosterize, 0.8, 5}, {kEqualize, 1}}},
        {{{kRotate, 0.2, 3}, {kSolarize, 0.6, 8}}},  {{{kEqualize, 0.6}, {kPosterize, 0.4, 6}}},
        {{{kRotate, 0.8, 8}, {kColor, 0.4, 0}}},     {{{kRotate, 0.4, 9}, {kEqualize, 0.6}}},
        {{{kEqualize, 0}, {kEqualize, 0.8}}},        {{{kInvert, 0.6}, {kEqualize, 1}}},
        {{{kColor, 0.6, 4}, {kContrast, 1, 8}}},     {{{kRotate, 0.8, 8}, {kColor, 1, 2}}},
        {{{kColor, 0.8, 8}, {kSolarize, 0.8, 7}}},   {{{kSharpness, 0.4, 7}, {kInvert, 0.6}}},
        {{{kShearX, 0.6, 5}, {kEqualize, 1}}},       {{{kColor, 0.4, 0}, {kEqualize, 0.6}}},
        {{{kEqualize, 0.4}, {kSolarize, 0.2, 4}}},   {{{kSolarize, 0.6, 5}, {kAutoContrast, 0.6}}},
        {{{kInvert, 0.6}, {kEqualize, 1}}},          {{{kColor, 0.6, 4}, {kContrast, 1, 8}}},
        {{{kEqualize, 0.8}, {kEqualize, 0.6}}},
    }},
    // CIFAR-10
    {{
        {{{kInvert, 0.1}, {kContrast, 0.2, 6}}},
        {{{kRotate, 0.7, 2}, {kTranslateX, 0.3, 9}}},
        {{{kSharpness, 0.8, 1}, {kSharpness, 0.9, 3}}},
        {{{kShearY, 0.5, 8}, {kTranslateY, 0.7, 9}}},
        {{{kAutoContrast, 0.5}, {kEqualize, 0.9}}},
        {{{kShearY, 0.2, 7}, {kPosterize, 0.3, 7}}},
        {{{kColor, 0.4, 3}, {kBrightness, 0.6, 7}}},
        {{{kSharpness, 0.3, 9}, {kBrightness, 0.7, 9}}},
        {{{kEqualize, 0.6}, {kEqualize, 0.5}}},
        {{{kContrast, 0.6, 7}, {kSharpness, 0.6, 5}}},
        {{{kColor, 0.7, 7}, {kTranslateX, 0.5, 8}}},
        {{{kEqualize, 0.3}, {kAutoContrast, 0.4}}},
        {{{kTranslateY, 0.4, 3}, {kSharpness, 0.2, 6}}},
        {{{kBrightness, 0.9, 6}, {kColor, 0.2, 8}}},
        {{{kSolarize, 0.5, 2}, {kInvert, 0}}},
        {{{kEqualize, 0.2}, {kAutoContrast, 0.6}}},
        {{{kEqualize, 0.2}, {kEqualize, 0.6}}},
        {{{kColor, 0.9, 9}, {kEqualize, 0.6}}},
        {{{kAutoContrast, 0.8}, {kSolarize, 0.2, 8}}},
        {{{kBrightness, 0.1, 3}, {kColor, 0.7, 0}}},
        {{{kSolarize, 0.4, 5}, {kAutoContrast, 0.9}}},
        {{{kTranslateY, 0.9, 9}, {kTranslateY, 0.7, 9}}},
        {{{kAutoContrast, 0.9}, {kSolarize, 0.8, 3}}},
        {{{kEqualize, 0.8}, {kInvert, 0.1}}},
        {{{kTranslateY, 0.7, 9}, {kAutoContrast, 0.9}}},
    }},
    // SVHN
    {{
        {{{kShearX, 0.9, 4}, {kInvert, 0.2}}},          {{{kShearY, 0.9, 8}, {kInvert, 0.7}}},
        {{{kEqualize, 0.6}, {kSolarize, 0.6, 6}}},      {{{kInvert, 0.9}, {kEqualize, 0.6}}},
        {{{kEqualize, 0.6}, {kRotate, 0.9, 3}}},        {{{kShearX, 0.9, 4}, {kAutoContrast, 0.8}}},
        {{{kShearY, 0.9, 8}, {kInvert, 0.4}}},          {{{kShearY, 0.9, 5}, {kSolarize, 0.2, 6}}},
        {{{kInvert, 0.9}, {kAutoContrast, 0.8}}},       {{{kEqualize, 0.6}, {kRotate, 0.9, 3}}},
        {{{kShearX, 0.9, 4}, {kSolarize, 0.3, 3}}},     {{{kShearY, 0.8, 8}, {kInvert, 0.7}}},
        {{{kEqualize, 0.9}, {kTranslateY, 0.6, 6}}},    {{{kInvert, 0.9}, {kEqualize, 0.6}}},
        {{{kContrast, 0.3, 3}, {kRotate, 0.8, 4}}},     {{{kInvert, 0.8}, {kTranslateY, 0, 2}}},
        {{{kShearY, 0.7, 6}, {kSolarize, 0.4, 8}}},     {{{kInvert, 0.6}, {kRotate, 0.8, 4}}},
        {{{kShearY, 0.3, 7}, {kTranslateX, 0.9, 3}}},   {{{kShearX, 0.1, 6}, {kInvert, 0.6}}},
        {{{kSolarize, 0.7, 2}, {kTranslateY, 0.6, 7}}}, {{{kShearY, 0.8, 4}, {kInvert, 0.8}}},
        {{{kShearX, 0.7, 9}, {kTranslateY, 0.8, 3}}},   {{{kShearY, 0.8, 5}, {kAutoContrast, 0.7}}},
        {{{kShearX, 0.7, 2}, {kInvert, 0.1}}},
    }},
};

}  // namespace learnt

class AutoAugment final : public Transform {
 public:
  AutoAugment(const proto::Transform& message, Images& images) : spec_(message.auto_augment()) {
    ops::check_range("AutoAugment's policy", spec_.policy(), 0, std::size(learnt::kPolicies) - 1);
    check_sampling(spec_.warp(), images);
  }

  void plan(ChainBuilder& image) const override {
    constexpr int kBins = 10;
    const MagnitudeLimits limits = MagnitudeLimits::usual(image.shape());
    const learnt::Policy& policy = learnt::kPolicies[spec_.policy()];
    for (const auto& [step, probability, bin] : policy[image.random().below(std::size(policy))]) {
      if (image.random().uniform() >= probability) continue;
      add_policy_step(step, {limits, bin, kBins}, spec_.warp(), image);
      // In torchvision's v2, the thresholds of 170 and 85 come out a millionth higher, which spares
      // those levels.
      if (spec_.is_v2() && step == PolicyStep::kSolarize && (bin == 3 || bin == 6)) {
        proto::Operation& solarize = *image.chain().mutable_operations()->rbegin();
        solarize.set_solarize(solarize.solarize() + 1);
      }
    }
  }

 private:
  const proto::Transform::AutoAugment& spec_;
};

const Registration<AutoAugment> kAutoAugment(proto::Transform::kAutoAugment);

}  // namespace
}  // namespace stoker::transform
