// The transforms that change colours, or blur.

#include "common/fail.h"
#include "server/transform/transform.h"

namespace stoker::transform {
namespace {

class ColorJitter final : public Transform {
 public:
  ColorJitter(const proto::Transform& message, Images& /*images*/) : spec_(message.color_jitter()) {
    ops::check_interval("ColorJitter's brightness", spec_.brightness(), 0);
    ops::check_interval("ColorJitter's contrast", spec_.contrast(), 0);
    ops::check_interval("ColorJitter's saturation", spec_.saturation(), 0);
    ops::check_interval("ColorJitter's hue", spec_.hue(), -0.5, 0.5);
  }

  void plan(ChainBuilder& image) const override {
    std::array order{0, 1, 2, 3};
    for (int i = 3; i > 0; --i) std::swap(order[i], order[image.random().below(i + 1)]);
    const std::array ranges{&spec_.brightness(), &spec_.contrast(), &spec_.saturation(),
                            &spec_.hue()};
    for (const int step : order) {
      const auto factor = static_cast<float>(image.draw(*ranges[step]));
      if (step == 0 && spec_.has_brightness()) image.add().set_brightness(factor);
      if (step == 1 && spec_.has_contrast()) image.add().set_contrast(factor);
      if (step == 2 && spec_.has_saturation()) image.add().set_saturation(factor);
      if (step == 3 && spec_.has_hue()) image.add().set_hue(factor);
    }
  }

 private:
  const proto::Transform::ColorJitter& spec_;
};

class Grayscale final : public Transform {
 public:
  Grayscale(const proto::Transform& message, Images& images)
      : channels_(message.grayscale().channels()) {
    if (channels_ == 0) channels_ = images.shape.channels;
    if (channels_ != 1 && channels_ != 3) {
      fail<ConfigError>("Grayscale's num_output_channels is {}, not 1 or 3", channels_);
    }
    images.shape.channels = channels_;
  }

  void plan(ChainBuilder& image) const override { image.add().set_grayscale(channels_); }

 private:
  int channels_;
};

class GaussianBlur final : public Transform {
 public:
  GaussianBlur(const proto::Transform& message, Images& /*images*/)
      : spec_(message.gaussian_blur()) {
    ops::check_kernel(spec_.kernel());
    ops::check_interval("GaussianBlur's sigma", spec_.sigma(), ops::kTiny);
  }

  void plan(ChainBuilder& image) const override {
    proto::Operation::Blur& blur = *image.add().mutable_blur();
    *blur.mutable_kernel() = spec_.kernel();
    blur.set_sigma(image.draw(spec_.sigma()));
  }

 private:
  const proto::Transform::GaussianBlur& spec_;
};

class Solarize final : public Transform {
 public:
  Solarize(const proto::Transform& message, Images& /*images*/)
      : threshold_(message.solarize().threshold()) {
    ops::check_range("the threshold", threshold_, -ops::kHuge, ops::kHuge);
  }

  void plan(ChainBuilder& image) const override { image.add().set_solarize(threshold_); }

 private:
  double threshold_;
};

const Registration<ColorJitter> kColorJitter(proto::Transform::kColorJitter);
const Registration<Grayscale> kGrayscale(proto::Transform::kGrayscale);
const Registration<GaussianBlur> kGaussianBlur(proto::Transform::kGaussianBlur);
const Registration<Solarize> kSolarize(proto::Transform::kSolarize);

}  // namespace
}  // namespace stoker::transform
