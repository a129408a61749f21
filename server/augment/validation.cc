#include "server/augment/validation.h"

#include <algorithm>
#include <cmath>

#include "common/fail.h"
#include "common/random.h"
#include "common/span_of.h"

namespace stoker {
namespace {

using proto::Transform;

constexpr int kMaxSide = 65535;
constexpr int kMaxTransforms = 64;
/// For a factor or an angle.
constexpr double kHuge = 1e6;
constexpr double kTiny = 1e-6;

void check_range(std::string_view what, double value, double low, double high) {
  if (std::isnan(value) || value < low || value > high) {
    fail<ConfigError>("{} is {}, but must be from {} to {}", what, value, low, high);
  }
}

void check_interval(const char* what, double min, double max, double low, double high = kHuge) {
  if (std::isnan(min + max) || min > max || min < low || max > high) {
    fail<ConfigError>("{} is ({}, {}), but must be a (min, max) within {} and {}", what, min, max,
                      low, high);
  }
}

void check_interval(const char* what, const proto::Interval& interval, double low = -kHuge,
                    double high = kHuge) {
  check_interval(what, interval.min(), interval.max(), low, high);
}

void check_interpolation(int interpolation) {
  check_range("the interpolation", interpolation, 0, proto::Interpolation_MAX);
}

class Validator {
 public:
  explicit Validator(const Shape& before) : shape_(before) {}

  const Shape& shape() const { return shape_; }

  void check(const Transform& transform) {
    switch (transform.kind_case()) {
      case Transform::kResize:
        return check_resize(transform.resize());
      case Transform::kCenterCrop:
        return take_size("CenterCrop's size", transform.center_crop().size());
      case Transform::kRandomCrop:
        check_padding("RandomCrop", transform.random_crop().padding());
        return take_size("RandomCrop's size", transform.random_crop().size());
      case Transform::kRandomResizedCrop:
        return check_resized_crop(transform.random_resized_crop());
      case Transform::kRandomFlip:
        return check_range("a flip's p", transform.random_flip().probability(), 0, 1);
      case Transform::kPad:
        return check_padding("Pad", transform.pad());
      case Transform::kColorJitter:
        return check_jitter(transform.color_jitter());
      case Transform::kGrayscale:
        return check_grayscale(transform.grayscale().channels());
      case Transform::kGaussianBlur:
        return check_blur(transform.gaussian_blur());
      case Transform::kSolarize:
        return check_range("the threshold", transform.solarize().threshold(), -kHuge, kHuge);
      case Transform::kRandomRotation:
        check_interval("RandomRotation's degrees", transform.random_rotation().degrees());
        if (transform.random_rotation().expand()) forget_size();
        return check_warp(transform.random_rotation().warp());
      case Transform::kRandomAffine:
        return check_affine(transform.random_affine());
      case Transform::kRandAugment:
        return check_policy(transform.rand_augment());
      case Transform::kErase:
        return check_erase(transform.erase());
      case Transform::kChoice:
        return check_choice(transform.choice());
      case Transform::KIND_NOT_SET:
        throw ConfigError("a transform is unknown to this daemon; use the stokerd of your client");
    }
  }

 private:
  void forget_size() { shape_ = {.channels = shape_.channels}; }

  void take_size(const char* what, const proto::Size& size) {
    check_range(what, size.height(), 1, kMaxSide);
    check_range(what, size.width(), 1, kMaxSide);
    shape_ = {size.width(), size.height(), shape_.channels};
  }

  void check_count(std::string_view what, int values) const {
    if (values <= 1 || values == shape_.channels) return;
    fail<ConfigError>("{} has {} values, but the images have {} channel(s)", what, values,
                      shape_.channels);
  }

  void check_fill(const std::string& what, std::span<const int> levels) const {
    check_count(what, static_cast<int>(levels.size()));
    for (const int level : levels) check_range(what, level, 0, 255);
  }

  void check_resize(const Transform::Resize& resize) {
    check_interpolation(resize.interpolation());
    if (resize.has_size()) {
      if (resize.has_max_size()) throw ConfigError("Resize takes max_size only with a single size");
      return take_size("Resize's size", resize.size());
    }
    check_range("Resize's size", resize.shorter_side(), 1, kMaxSide);
    if (resize.has_max_size()) {
      check_range("Resize's max_size", resize.max_size(), resize.shorter_side() + 1, kMaxSide);
    }
    forget_size();
  }

  void check_resized_crop(const Transform::RandomResizedCrop& crop) {
    take_size("RandomResizedCrop's size", crop.size());
    check_interpolation(crop.interpolation());
    check_interval("RandomResizedCrop's scale", crop.min_scale(), crop.max_scale(), 0);
    check_interval("RandomResizedCrop's ratio", crop.min_ratio(), crop.max_ratio(), kTiny);
  }

  void check_padding(const std::string& owner, const Transform::Padding& padding) {
    for (const int side : {padding.left(), padding.top(), padding.right(), padding.bottom()}) {
      check_range(owner + "'s padding", side, 0, kMaxSide);
    }
    check_range("the padding mode", padding.mode(), 0, Transform::Padding::Mode_MAX);
    check_fill(owner + "'s fill", span_of(padding.fill()));
    if (shape_.width == 0) return;
    shape_.width += padding.left() + padding.right();
    shape_.height += padding.top() + padding.bottom();
  }

  static void check_jitter(const Transform::ColorJitter& jitter) {
    check_interval("ColorJitter's brightness", jitter.brightness(), 0);
    check_interval("ColorJitter's contrast", jitter.contrast(), 0);
    check_interval("ColorJitter's saturation", jitter.saturation(), 0);
    check_interval("ColorJitter's hue", jitter.hue(), -0.5, 0.5);
  }

  void check_grayscale(int channels) {
    if (channels != 0 && channels != 1 && channels != 3) {
      fail<ConfigError>("Grayscale's num_output_channels is {}, not 1 or 3", channels);
    }
    if (channels != 0) shape_.channels = channels;
  }

  static void check_blur(const Transform::GaussianBlur& blur) {
    for (const int side : {blur.kernel().width(), blur.kernel().height()}) {
      check_range("GaussianBlur's kernel_size", side, 1, kMaxSide);
      if (side % 2 == 0)
        fail<ConfigError>("GaussianBlur's kernel_size is {}, but must be odd", side);
    }
    check_interval("GaussianBlur's sigma", blur.sigma(), kTiny);
  }

  void check_warp(const Transform::Warp& warp) const {
    check_interpolation(warp.interpolation());
    check_fill("fill", span_of(warp.fill()));
    if (!warp.center().empty() && warp.center_size() != 2)
      throw ConfigError("center is not (x, y)");
    for (const double coordinate : warp.center()) check_range("center", coordinate, -kHuge, kHuge);
  }

  void check_affine(const Transform::RandomAffine& affine) const {
    check_interval("RandomAffine's degrees", affine.degrees());
    check_range("RandomAffine's translate", affine.translate_x(), 0, 1);
    check_range("RandomAffine's translate", affine.translate_y(), 0, 1);
    if (affine.has_scale()) check_interval("RandomAffine's scale", affine.scale(), kTiny);
    check_interval("RandomAffine's shear", affine.shear_x());
    check_interval("RandomAffine's shear", affine.shear_y());
    check_warp(affine.warp());
  }

  void check_policy(const Transform::RandAugment& policy) const {
    check_range("num_ops", policy.operations(), 0, kMaxTransforms);
    check_range("num_magnitude_bins", policy.bins(), 2, kMaxSide);
    check_range("the magnitude", policy.magnitude(), 0, policy.bins() - 1);
    check_warp(policy.warp());
  }

  void check_erase(const Transform::Erase& erase) const {
    check_interval("RandomErasing's scale", erase.scale(), 0, 1);
    check_interval("RandomErasing's ratio", erase.ratio(), kTiny);
    check_count("RandomErasing's value", erase.values_size());
    const bool is_on_levels = erase.stage() == Transform::Erase::LEVELS;
    if (is_on_levels && erase.values().empty()) {
      throw ConfigError("RandomErasing's value='random' needs ToTensor before it");
    }
    for (const float value : erase.values()) {
      check_range("RandomErasing's value", value, is_on_levels ? 0 : -kHuge,
                  is_on_levels ? 255 : kHuge);
    }
  }

  void check_choice(const Transform::Choice& choice) {
    const auto& weights = choice.weights();
    if (choice.branches().empty() ||
        (!weights.empty() &&
         (weights.size() != choice.branches_size() || !are_weights(span_of(weights))))) {
      throw ConfigError("p must be from 0 to 1, or a weight for each of at least one choice");
    }
    const Shape before = shape_;
    shape_ = validate(choice.branches(0).transforms(), before);
    for (int i = 1; i < choice.branches_size(); ++i) {
      const Shape other = validate(choice.branches(i).transforms(), before);
      if (other.channels != shape_.channels) {
        throw ConfigError("some images would get 1 channel and others 3; make them agree");
      }
      if (other != shape_) forget_size();
    }
  }

  Shape shape_;
};

}  // namespace

Shape validate(const Transforms& transforms, const Shape& before) {
  if (transforms.size() > kMaxTransforms) {
    fail<ConfigError>("{} transforms are over the limit of {}", transforms.size(), kMaxTransforms);
  }
  Validator validator(before);
  for (const Transform& transform : transforms) validator.check(transform);
  const Shape& shape = validator.shape();
  if (shape.pixels() > kMaxPixels) {
    fail<ConfigError>("images of {} x {} are over the limit of {} pixels", shape.height,
                      shape.width, kMaxPixels);
  }
  return shape;
}

}  // namespace stoker
