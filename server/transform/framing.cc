// The transforms that crop, flip, pad and resize.

#include <cmath>

#include "common/fail.h"
#include "common/span_of.h"
#include "server/transform/transform.h"

namespace stoker::transform {
namespace {

void take_size(const char* what, const proto::Size& size, Images& images) {
  ops::check_range(what, size.height(), 1, ops::kMaxSide);
  ops::check_range(what, size.width(), 1, ops::kMaxSide);
  images.shape = {size.width(), size.height(), images.shape.channels};
}

void take_padding(const std::string& owner, const proto::Padding& padding, Images& images) {
  for (const int side : {padding.left(), padding.top(), padding.right(), padding.bottom()}) {
    ops::check_range(owner + "'s padding", side, 0, ops::kMaxSide);
  }
  ops::check_range("the padding mode", padding.mode(), 0, proto::Padding::Mode_MAX);
  ops::check_fill(owner + "'s fill", span_of(padding.fill()), images.shape);
  if (images.shape.width == 0) return;
  images.shape.width += padding.left() + padding.right();
  images.shape.height += padding.top() + padding.bottom();
}

void add_padding(const proto::Padding& padding, ChainBuilder& image) {
  image.pad(padding.left(), padding.top(), padding.right(), padding.bottom(), padding);
}

class Resize final : public Transform {
 public:
  Resize(const proto::Transform& message, Images& images) : spec_(message.resize()) {
    ops::check_interpolation(spec_.interpolation());
    if (spec_.has_size()) {
      if (spec_.has_max_size()) throw ConfigError("Resize takes max_size only with a single size");
      take_size("Resize's size", spec_.size(), images);
      return;
    }
    ops::check_range("Resize's size", spec_.shorter_side(), 1, ops::kMaxSide);
    if (spec_.has_max_size()) {
      ops::check_range("Resize's max_size", spec_.max_size(), spec_.shorter_side() + 1,
                       ops::kMaxSide);
    }
    forget_size(images);
  }

  bool is_fixed() const override { return true; }

  void plan(ChainBuilder& image) const override {
    if (spec_.has_size()) {
      return image.resize(spec_.size().width(), spec_.size().height(), spec_.interpolation());
    }
    const Shape shape = image.shape();
    std::int64_t shorter = spec_.shorter_side();
    std::int64_t longer =
        shorter * std::max(shape.width, shape.height) / std::min(shape.width, shape.height);
    if (spec_.has_max_size() && longer > spec_.max_size()) {
      shorter = spec_.max_size() * shorter / longer;
      longer = spec_.max_size();
    }
    const bool upright = shape.width <= shape.height;
    image.resize(upright ? shorter : longer, upright ? longer : shorter, spec_.interpolation());
  }

 private:
  const proto::Transform::Resize& spec_;
};

class CenterCrop final : public Transform {
 public:
  CenterCrop(const proto::Transform& message, Images& images)
      : size_(message.center_crop().size()) {
    take_size("CenterCrop's size", size_, images);
  }

  bool is_fixed() const override { return true; }

  void plan(ChainBuilder& image) const override {
    const int extra_x = std::max(size_.width() - image.shape().width, 0);
    const int extra_y = std::max(size_.height() - image.shape().height, 0);
    image.pad(extra_x / 2, extra_y / 2, (extra_x + 1) / 2, (extra_y + 1) / 2, {});
    const Shape shape = image.shape();
    image.crop({{round_even((shape.width - size_.width()) / 2.0), size_.width()},
                {round_even((shape.height - size_.height()) / 2.0), size_.height()}});
  }

 private:
  const proto::Size& size_;
};

class Pad final : public Transform {
 public:
  Pad(const proto::Transform& message, Images& images) : padding_(message.pad()) {
    take_padding("Pad", padding_, images);
  }

  bool is_fixed() const override { return true; }
  void plan(ChainBuilder& image) const override { add_padding(padding_, image); }

 private:
  const proto::Padding& padding_;
};

class RandomCrop final : public Transform {
 public:
  RandomCrop(const proto::Transform& message, Images& images) : spec_(message.random_crop()) {
    take_padding("RandomCrop", spec_.padding(), images);
    take_size("RandomCrop's size", spec_.size(), images);
  }

  void plan(ChainBuilder& image) const override {
    add_padding(spec_.padding(), image);
    const int width = spec_.size().width();
    const int height = spec_.size().height();
    if (spec_.pad_if_needed()) {
      const int extra_x = std::max(width - image.shape().width, 0);
      const int extra_y = std::max(height - image.shape().height, 0);
      image.pad(extra_x, extra_y, extra_x, extra_y, spec_.padding());
    }
    const Shape shape = image.shape();
    if (shape.width < width || shape.height < height) {
      fail<ConfigError>(
          "RandomCrop's size of {} x {} is larger than the image, which is {} x {}; "
          "resize first or pass pad_if_needed",
          height, width, shape.height, shape.width);
    }
    image.crop(image.random_box(width, height));
  }

 private:
  const proto::Transform::RandomCrop& spec_;
};

class RandomResizedCrop final : public Transform {
 public:
  RandomResizedCrop(const proto::Transform& message, Images& images)
      : spec_(message.random_resized_crop()) {
    take_size("RandomResizedCrop's size", spec_.size(), images);
    ops::check_interpolation(spec_.interpolation());
    ops::check_interval("RandomResizedCrop's scale", spec_.min_scale(), spec_.max_scale(), 0);
    ops::check_interval("RandomResizedCrop's ratio", spec_.min_ratio(), spec_.max_ratio(),
                        ops::kTiny);
  }

  void plan(ChainBuilder& image) const override {
    image.crop(draw_box(image));
    image.resize(spec_.size().width(), spec_.size().height(), spec_.interpolation());
  }

 private:
  Box draw_box(ChainBuilder& image) const {
    constexpr int kAttempts = 10;
    const Shape shape = image.shape();
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      const double area = static_cast<double>(shape.pixels()) *
                          image.random().uniform(spec_.min_scale(), spec_.max_scale());
      const double ratio = image.draw_ratio(spec_.min_ratio(), spec_.max_ratio());
      const int width = round_even(std::sqrt(area * ratio));
      const int height = round_even(std::sqrt(area / ratio));
      if (width > 0 && width <= shape.width && height > 0 && height <= shape.height) {
        return image.random_box(width, height);
      }
    }
    const double ratio = static_cast<double>(shape.width) / shape.height;
    int width = shape.width;
    int height = shape.height;
    if (ratio < spec_.min_ratio()) height = std::max(round_even(width / spec_.min_ratio()), 1);
    if (ratio > spec_.max_ratio()) width = std::max(round_even(height * spec_.max_ratio()), 1);
    return {{(shape.width - width) / 2, width}, {(shape.height - height) / 2, height}};
  }

  const proto::Transform::RandomResizedCrop& spec_;
};

class RandomFlip final : public Transform {
 public:
  RandomFlip(const proto::Transform& message, Images& /*images*/) : spec_(message.random_flip()) {
    ops::check_range("a flip's p", spec_.probability(), 0, 1);
  }

  void plan(ChainBuilder& image) const override {
    if (image.random().uniform() >= spec_.probability()) return;
    image.add().set_flip(spec_.vertical() ? proto::Operation::VERTICAL
                                          : proto::Operation::HORIZONTAL);
  }

 private:
  const proto::Transform::RandomFlip& spec_;
};

const Registration<Resize> kResize(proto::Transform::kResize);
const Registration<CenterCrop> kCenterCrop(proto::Transform::kCenterCrop);
const Registration<Pad> kPad(proto::Transform::kPad);
const Registration<RandomCrop> kRandomCrop(proto::Transform::kRandomCrop);
const Registration<RandomResizedCrop> kRandomResizedCrop(proto::Transform::kRandomResizedCrop);
const Registration<RandomFlip> kRandomFlip(proto::Transform::kRandomFlip);

}  // namespace
}  // namespace stoker::transform
