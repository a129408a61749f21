#include "client/src/step_spec.h"

#include <cmath>

#include "common/fail.h"

namespace stoker::transforms {
namespace {

void set(const Size& size, proto::Size* out) {
  out->set_height(size.height);
  out->set_width(size.width);
}

void set(const Interval& interval, proto::Interval* out) {
  out->set_min(interval.first);
  out->set_max(interval.second);
}

template <class Step>
void set_padding(const Step& step, proto::Transform::Padding* out) {
  const std::vector<int>& sides = step.padding;
  if (sides.size() == 3 || sides.size() > 4) {
    fail<ConfigError>("padding has {} values, not 1, 2 or 4", sides.size());
  }
  out->set_mode(static_cast<proto::Transform::Padding::Mode>(step.padding_mode));
  out->mutable_fill()->Assign(step.fill.begin(), step.fill.end());
  if (sides.empty()) return;
  out->set_left(sides[0]);
  out->set_top(sides[1 % sides.size()]);
  out->set_right(sides[2 % sides.size()]);
  out->set_bottom(sides[3 % sides.size()]);
}

template <class Step>
void set_warp(const Step& step, const std::optional<Point>& center, proto::Transform::Warp* out) {
  out->set_interpolation(static_cast<proto::Interpolation>(step.interpolation));
  out->mutable_fill()->Assign(step.fill.begin(), step.fill.end());
  if (!center) return;
  out->add_center(center->first);
  out->add_center(center->second);
}

}  // namespace

proto::Steps& by_chance(double p, proto::Transform& out) {
  if (std::isnan(p) || p < 0 || p > 1) fail<ConfigError>("p is {}, but must be from 0 to 1", p);
  proto::Transform::Choice& choice = *out.mutable_choice();
  choice.add_weights(1 - p);
  choice.add_branches();
  choice.add_weights(p);
  return *choice.add_branches();
}

const char* describe(const Resize& step, proto::Transform& out) {
  auto& resize = *out.mutable_resize();
  if (const int* side = std::get_if<int>(&step.size)) {
    resize.set_shorter_side(*side);
  } else {
    set(std::get<Size>(step.size), resize.mutable_size());
  }
  if (step.max_size) resize.set_max_size(*step.max_size);
  resize.set_interpolation(static_cast<proto::Interpolation>(step.interpolation));
  return "Resize";
}

const char* describe(const CenterCrop& step, proto::Transform& out) {
  set(step.size, out.mutable_center_crop()->mutable_size());
  return "CenterCrop";
}

const char* describe(const RandomCrop& step, proto::Transform& out) {
  auto& crop = *out.mutable_random_crop();
  set(step.size, crop.mutable_size());
  crop.set_pad_if_needed(step.pad_if_needed);
  set_padding(step, crop.mutable_padding());
  return "RandomCrop";
}

const char* describe(const RandomResizedCrop& step, proto::Transform& out) {
  auto& crop = *out.mutable_random_resized_crop();
  set(step.size, crop.mutable_size());
  crop.set_min_scale(step.scale.first);
  crop.set_max_scale(step.scale.second);
  crop.set_min_ratio(step.ratio.first);
  crop.set_max_ratio(step.ratio.second);
  crop.set_interpolation(static_cast<proto::Interpolation>(step.interpolation));
  return "RandomResizedCrop";
}

const char* describe(const RandomHorizontalFlip& step, proto::Transform& out) {
  out.mutable_random_flip()->set_probability(step.p);
  return "RandomHorizontalFlip";
}

const char* describe(const RandomVerticalFlip& step, proto::Transform& out) {
  out.mutable_random_flip()->set_vertical(true);
  out.mutable_random_flip()->set_probability(step.p);
  return "RandomVerticalFlip";
}

const char* describe(const Pad& step, proto::Transform& out) {
  set_padding(step, out.mutable_pad());
  return "Pad";
}

const char* describe(const ColorJitter& step, proto::Transform& out) {
  auto& jitter = *out.mutable_color_jitter();
  if (step.brightness) set(*step.brightness, jitter.mutable_brightness());
  if (step.contrast) set(*step.contrast, jitter.mutable_contrast());
  if (step.saturation) set(*step.saturation, jitter.mutable_saturation());
  if (step.hue) set(*step.hue, jitter.mutable_hue());
  return "ColorJitter";
}

const char* describe(const Grayscale& step, proto::Transform& out) {
  if (step.num_output_channels == 0) throw ConfigError("Grayscale's num_output_channels is 0");
  out.mutable_grayscale()->set_channels(step.num_output_channels);
  return "Grayscale";
}

const char* describe(const RandomGrayscale& step, proto::Transform& out) {
  by_chance(step.p, out).add_transforms()->mutable_grayscale();
  return "RandomGrayscale";
}

const char* describe(const GaussianBlur& step, proto::Transform& out) {
  set(step.kernel_size, out.mutable_gaussian_blur()->mutable_kernel());
  set(step.sigma, out.mutable_gaussian_blur()->mutable_sigma());
  return "GaussianBlur";
}

const char* describe(const RandomSolarize& step, proto::Transform& out) {
  by_chance(step.p, out).add_transforms()->mutable_solarize()->set_threshold(step.threshold);
  return "RandomSolarize";
}

const char* describe(const RandomRotation& step, proto::Transform& out) {
  auto& rotation = *out.mutable_random_rotation();
  set(step.degrees, rotation.mutable_degrees());
  rotation.set_expand(step.expand);
  set_warp(step, step.center, rotation.mutable_warp());
  return "RandomRotation";
}

const char* describe(const RandomAffine& step, proto::Transform& out) {
  auto& affine = *out.mutable_random_affine();
  set(step.degrees, affine.mutable_degrees());
  affine.set_translate_x(step.translate.first);
  affine.set_translate_y(step.translate.second);
  set(step.scale, affine.mutable_scale());
  set(step.shear_x, affine.mutable_shear_x());
  set(step.shear_y, affine.mutable_shear_y());
  set_warp(step, step.center, affine.mutable_warp());
  return "RandomAffine";
}

const char* describe(const RandAugment& step, proto::Transform& out) {
  auto& policy = *out.mutable_rand_augment();
  policy.set_operations(step.num_ops);
  policy.set_magnitude(step.magnitude);
  policy.set_bins(step.num_magnitude_bins);
  set_warp(step, std::nullopt, policy.mutable_warp());
  return "RandAugment";
}

const char* describe(const TrivialAugmentWide& step, proto::Transform& out) {
  auto& policy = *out.mutable_rand_augment();
  policy.set_operations(1);
  policy.set_bins(step.num_magnitude_bins);
  set_warp(step, std::nullopt, policy.mutable_warp());
  return "TrivialAugmentWide";
}

void describe(const RandomErasing& step, proto::Transform::Erase::Stage stage,
              proto::Transform& out) {
  auto& erase = *by_chance(step.p, out).add_transforms()->mutable_erase();
  set(step.scale, erase.mutable_scale());
  set(step.ratio, erase.mutable_ratio());
  erase.mutable_values()->Assign(step.value.begin(), step.value.end());
  erase.set_stage(stage);
}

}  // namespace stoker::transforms
