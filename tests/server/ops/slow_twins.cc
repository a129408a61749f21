#include "tests/server/ops/slow_twins.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace stoker::ops {
namespace {

struct SlowImage {
  Shape shape;
  Levels levels;

  /// The edge's pixels stand for those beyond it.
  int at(int x, int y, int channel) const {
    return levels[(std::clamp(y, 0, shape.height - 1) * shape.width +
                   std::clamp(x, 0, shape.width - 1)) *
                      shape.channels +
                  channel];
  }
  int gray(int x, int y) const {
    if (shape.channels == 1) return at(x, y, 0);
    return (at(x, y, 0) * 19595 + at(x, y, 1) * 38470 + at(x, y, 2) * 7471 + 0x8000) >> 16;
  }
  template <class Level>
  SlowImage redrawn(const Level& level) const {
    SlowImage result{shape};
    for (int i = 0; i < std::ssize(levels); ++i) {
      const int pixel = i / shape.channels;
      result.levels.push_back(level(pixel % shape.width, pixel / shape.width, i % shape.channels));
    }
    return result;
  }
  template <class Base>
  SlowImage blended(float factor, const Base& base) const {
    return redrawn([&](int x, int y, int channel) {
      const int from = base(x, y, channel);
      const float mixed =
          static_cast<float>(from) + factor * static_cast<float>(at(x, y, channel) - from);
      return static_cast<int>(std::clamp(mixed, 0.0F, 255.0F));
    });
  }
};

int smoothed(const SlowImage& image, int x, int y, int channel) {
  if (x == 0 || y == 0 || x + 1 == image.shape.width || y + 1 == image.shape.height) {
    return image.at(x, y, channel);
  }
  int sum = 4 * image.at(x, y, channel);
  for (int i = 0; i < 9; ++i) sum += image.at(x + i % 3 - 1, y + i / 3 - 1, channel);
  return (sum + 6) / 13;
}

SlowImage box_blurred(const SlowImage& image, float radius, int step_x, int step_y) {
  const int reach = static_cast<int>(radius);
  const auto whole = static_cast<unsigned>((1 << 24) / (radius * 2 + 1));
  const unsigned end = ((1 << 24) - (2 * reach + 1) * whole) / 2;
  return image.redrawn([&](int x, int y, int channel) {
    unsigned sum = 1 << 23;
    for (int tap = -reach - 1; tap <= reach + 1; ++tap) {
      sum += image.at(x + tap * step_x, y + tap * step_y, channel) *
             (std::abs(tap) > reach ? end : whole);
    }
    return static_cast<int>(sum >> 24);
  });
}

/// For a kernel of five by five, and a sigma that leaves no tap negligible.
SlowImage blurred(const SlowImage& image, double sigma) {
  std::array<float, 3> weights{};
  for (int tap = 0; tap < 3; ++tap)
    weights[tap] = static_cast<float>(std::exp(-0.5 * tap * tap / (sigma * sigma)));
  const double total = 2 * std::accumulate(weights.begin(), weights.end(), 0.0) - 1;
  for (float& weight : weights) weight = static_cast<float>(weight / total);
  const auto filter = [&](float sum, int middle, int size, const auto& at) {
    const auto mirrored = [&](int index) {
      return index < size ? std::abs(index) : 2 * size - 2 - index;
    };
    sum += weights[0] * at(middle);
    for (const int tap : {1, 2})
      sum += weights[tap] * (at(mirrored(middle - tap)) + at(mirrored(middle + tap)));
    return sum;
  };
  return image.redrawn([&](int x, int y, int channel) {
    return static_cast<int>(filter(0.5F, x, image.shape.width, [&](int column) {
      return filter(0, y, image.shape.height,
                    [&](int row) { return static_cast<float>(image.at(column, row, channel)); });
    }));
  });
}

template <class At>
double interpolate(bool is_cubic, double place, const At& at) {
  const int first = static_cast<int>(std::floor(place));
  const double part = place - first;
  const std::array<double, 4> v{at(first - 1), at(first), at(first + 1), at(first + 2)};
  if (!is_cubic) return v[1] + (v[2] - v[1]) * part;
  return v[1] +
         part * (-v[0] + v[2] +
                 part * (2 * (v[0] - v[1]) + v[2] - v[3] + part * (-v[0] + v[1] - v[2] + v[3])));
}

SlowImage warped(const SlowImage& image, const proto::Operation::Warp& warp) {
  const auto& terms = warp.matrix();
  const bool is_cubic = warp.interpolation() == proto::BICUBIC;
  return image.redrawn([&](int x, int y, int channel) {
    const double from_x = terms[0] * (x + 0.5) + terms[1] * (y + 0.5) + terms[2];
    const double from_y = terms[3] * (x + 0.5) + terms[4] * (y + 0.5) + terms[5];
    if (from_x < 0 || from_x >= image.shape.width || from_y < 0 || from_y >= image.shape.height) {
      return static_cast<int>(warp.fill(0));
    }
    const double level = interpolate(is_cubic, from_y - 0.5, [&](int row) {
      return interpolate(is_cubic, from_x - 0.5,
                         [&](int column) -> double { return image.at(column, row, channel); });
    });
    return static_cast<int>(std::clamp(level, 0.0, 255.0));
  });
}

SlowImage applied(const proto::Operation& operation, const SlowImage& image) {
  const auto gray = [&](int x, int y, int /*channel*/) { return image.gray(x, y); };
  if (operation.has_warp()) return warped(image, operation.warp());
  if (operation.has_blur()) return blurred(image, operation.blur().sigma());
  if (operation.has_box_blur()) {
    return box_blurred(box_blurred(image, operation.box_blur().radius_x(), 1, 0),
                       operation.box_blur().radius_y(), 0, 1);
  }
  if (operation.has_grayscale()) return image.redrawn(gray);
  if (operation.has_saturation()) return image.blended(operation.saturation(), gray);
  if (operation.has_brightness()) {
    return image.blended(operation.brightness(), [](int, int, int) { return 0; });
  }
  if (operation.has_contrast()) {
    const Levels grays = image.redrawn(gray).levels;
    const double mean =
        std::accumulate(grays.begin(), grays.end(), 0.0) / static_cast<double>(grays.size());
    return image.blended(operation.contrast(),
                         [&](int, int, int) { return static_cast<int>(std::lround(mean)); });
  }
  if (operation.has_sharpness()) {
    return image.blended(operation.sharpness(),
                         [&](int x, int y, int channel) { return smoothed(image, x, y, channel); });
  }
  return image.redrawn([&](int x, int y, int channel) -> int {
    const int level = image.at(x, y, channel);
    if (operation.has_flip()) return image.at(image.shape.width - 1 - x, y, channel);
    if (operation.has_solarize()) return level < operation.solarize() ? level : 255 - level;
    if (operation.has_posterize())
      return level >> (8 - operation.posterize()) << (8 - operation.posterize());
    return static_cast<std::uint8_t>(operation.look_up().at(256 * channel + level));
  });
}

}  // namespace

/// Pillow mixes floats and doubles here, and each rounding shows.
std::array<int, 3> turn_hue_slowly(int red, int green, int blue, int shift) {
  const int value = std::max({red, green, blue});
  const int range = value - std::min({red, green, blue});
  if (range == 0) return {value, value, value};
  const auto below = [&](int level) -> double {
    return static_cast<float>(value - level) / static_cast<float>(range);
  };
  const auto sixths = static_cast<float>(red == value     ? below(blue) - below(green)
                                         : green == value ? 2 + below(red) - below(blue)
                                                          : 4 + below(green) - below(red));
  const double turns = sixths / 6.0 + 1.0;
  const auto turn = static_cast<float>(turns - static_cast<int>(turns));
  const int hue = (static_cast<int>(turn * 255.0) + shift) & 255;
  const int saturation =
      static_cast<int>(static_cast<float>(range) / static_cast<float>(value) * 255.0);

  const double place = hue * 6.0 / 255.0;
  const int sixth = static_cast<int>(place);
  const auto rest = static_cast<float>(place - sixth);
  const auto depth = static_cast<float>(saturation / 255.0);
  const auto level = [&](double loss) {
    return static_cast<int>(std::lround(value * (1.0 - loss)));
  };
  const int low = level(depth);
  const int middle = sixth % 2 == 1 ? level(depth * rest) : level(depth * (1.0 - rest));
  return std::array<std::array<int, 3>, 6>{{{value, middle, low},
                                            {middle, value, low},
                                            {low, value, middle},
                                            {low, middle, value},
                                            {middle, low, value},
                                            {value, low, middle}}}[sixth % 6];
}

Levels apply_slowly(const proto::Operation& operation, const Shape& shape, const Levels& levels) {
  return applied(operation, {shape, levels}).levels;
}

}  // namespace stoker::ops
