#include "server/augment/framing.h"

#include <algorithm>
#include <cmath>

#include "common/fail.h"
#include "common/span_of.h"
#include "proto/pipeline.pb.h"

namespace stoker {
namespace {

using proto::Transform;

Box resized_crop_box(const Transform::RandomResizedCrop& crop, const Shape& shape, Random& random) {
  constexpr int kAttempts = 10;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const double area =
        static_cast<double>(shape.pixels()) * random.uniform(crop.min_scale(), crop.max_scale());
    const double ratio =
        std::exp(random.uniform(std::log(crop.min_ratio()), std::log(crop.max_ratio())));
    const int width = round_even(std::sqrt(area * ratio));
    const int height = round_even(std::sqrt(area / ratio));
    if (width > 0 && width <= shape.width && height > 0 && height <= shape.height) {
      return random_box(shape, width, height, random);
    }
  }
  const double ratio = static_cast<double>(shape.width) / shape.height;
  int width = shape.width;
  int height = shape.height;
  if (ratio < crop.min_ratio()) height = std::max(round_even(width / crop.min_ratio()), 1);
  if (ratio > crop.max_ratio()) width = std::max(round_even(height * crop.max_ratio()), 1);
  return {{(shape.width - width) / 2, width}, {(shape.height - height) / 2, height}};
}

struct Framer {
  void scale(std::int64_t width, std::int64_t height, proto::Interpolation interpolation) const {
    geometry.resize(
        width, height,
        mask_fill ? Interpolation::kNearest : static_cast<Interpolation>(interpolation));
  }

  void resize(const Transform::Resize& resize) const {
    if (resize.has_size()) {
      scale(resize.size().width(), resize.size().height(), resize.interpolation());
      return;
    }
    const Shape shape = geometry.shape();
    std::int64_t shorter = resize.shorter_side();
    std::int64_t longer =
        shorter * std::max(shape.width, shape.height) / std::min(shape.width, shape.height);
    if (resize.has_max_size() && longer > resize.max_size()) {
      shorter = resize.max_size() * shorter / longer;
      longer = resize.max_size();
    }
    const bool upright = shape.width <= shape.height;
    scale(upright ? shorter : longer, upright ? longer : shorter, resize.interpolation());
  }

  void center_crop(const proto::Size& size) const {
    const int extra_x = std::max(size.width() - geometry.shape().width, 0);
    const int extra_y = std::max(size.height() - geometry.shape().height, 0);
    geometry.pad(extra_x / 2, extra_y / 2, (extra_x + 1) / 2, (extra_y + 1) / 2, PadMode::kConstant,
                 fill_color({}, mask_fill));
    const Shape shape = geometry.shape();
    geometry.crop({{round_even((shape.width - size.width()) / 2.0), size.width()},
                   {round_even((shape.height - size.height()) / 2.0), size.height()}});
  }

  void pad(const Transform::Padding& padding) const {
    geometry.pad(padding.left(), padding.top(), padding.right(), padding.bottom(),
                 static_cast<PadMode>(padding.mode()),
                 fill_color(span_of(padding.fill()), mask_fill));
  }

  void random_crop(const Transform::RandomCrop& crop, Random& random) const {
    pad(crop.padding());
    const int width = crop.size().width();
    const int height = crop.size().height();
    if (crop.pad_if_needed()) {
      const int extra_x = std::max(width - geometry.shape().width, 0);
      const int extra_y = std::max(height - geometry.shape().height, 0);
      geometry.pad(extra_x, extra_y, extra_x, extra_y, static_cast<PadMode>(crop.padding().mode()),
                   fill_color(span_of(crop.padding().fill()), mask_fill));
    }
    const Shape shape = geometry.shape();
    if (shape.width < width || shape.height < height) {
      fail<ConfigError>(
          "RandomCrop's size of {} x {} is larger than the image, which is {} x {}; "
          "resize first or pass pad_if_needed",
          height, width, shape.height, shape.width);
    }
    geometry.crop(random_box(shape, width, height, random));
  }

  Geometry& geometry;
  std::optional<std::uint8_t> mask_fill;
};

}  // namespace

bool reframe(const Transform& transform, Random& random, Geometry& geometry,
             std::optional<std::uint8_t> mask_fill) {
  const Framer framer{geometry, mask_fill};
  if (transform.has_resize()) {
    framer.resize(transform.resize());
  } else if (transform.has_center_crop()) {
    framer.center_crop(transform.center_crop().size());
  } else if (transform.has_pad()) {
    framer.pad(transform.pad());
  } else if (transform.has_random_crop()) {
    framer.random_crop(transform.random_crop(), random);
  } else if (transform.has_random_resized_crop()) {
    const auto& crop = transform.random_resized_crop();
    geometry.crop(resized_crop_box(crop, geometry.shape(), random));
    framer.scale(crop.size().width(), crop.size().height(), crop.interpolation());
  } else if (!transform.has_random_flip()) {
    return false;
  } else if (random.uniform() < transform.random_flip().probability()) {
    transform.random_flip().vertical() ? geometry.flip_vertically() : geometry.flip_horizontally();
  }
  return true;
}

Color fill_color(std::span<const int> levels, std::optional<std::uint8_t> mask_fill) {
  if (mask_fill) return {*mask_fill};
  Color fill{};
  for (std::size_t channel = 0; channel < 3 && !levels.empty(); ++channel) {
    fill[channel] = levels[channel % levels.size()];
  }
  return fill;
}

int round_even(double value) { return static_cast<int>(std::nearbyint(std::min(value, 1e9))); }

Box random_box(const Shape& shape, int width, int height, Random& random) {
  const int top = random.below(shape.height - height + 1);
  return {{random.below(shape.width - width + 1), width}, {top, height}};
}

}  // namespace stoker
