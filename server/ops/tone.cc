// The loops are plain, and the compiler vectorises them for each target.

#include "server/ops/tone.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "server/image/color.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/ops/tone.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::ops::HWY_NAMESPACE {
namespace {

using Pixel [[gnu::may_alias]] = std::uint32_t;

HWY_INLINE int level_of(Pixel pixel, int channel) {
  return static_cast<int>(pixel >> 8 * channel & 255);
}
HWY_INLINE Pixel pixel_of(int red, int green, int blue) { return red | green << 8 | blue << 16; }
HWY_INLINE int gray_level(Pixel pixel) {
  return gray_of(level_of(pixel, 0), level_of(pixel, 1), level_of(pixel, 2));
}

HWY_INLINE int blend(int base, int level, float factor) {
  const float mixed = static_cast<float>(base) + factor * static_cast<float>(level - base);
  return std::min(std::max(static_cast<int>(mixed), 0), 255);
}

/// Pillow mixes floats and doubles here, and each rounding shows.
HWY_INLINE Pixel turn_hue(Pixel pixel, int shift) {
  const int red = level_of(pixel, 0);
  const int green = level_of(pixel, 1);
  const int blue = level_of(pixel, 2);
  const int value = std::max(std::max(red, green), blue);
  const int range = value - std::min(std::min(red, green), blue);
  const auto span = static_cast<float>(std::max(range, 1));
  const bool is_red = red == value;
  const bool is_green = green == value;
  const int ahead = is_red ? blue : is_green ? red : green;
  const int behind = is_red ? green : is_green ? blue : red;
  const int sector = is_red ? 0 : is_green ? 2 : 4;
  const auto sixths =
      static_cast<float>(sector + static_cast<double>(static_cast<float>(value - ahead) / span) -
                         static_cast<float>(value - behind) / span);
  const double turns = sixths / 6.0 + 1.0;
  const auto turn = static_cast<float>(turns - static_cast<int>(turns));
  const int hue = (static_cast<int>(turn * 255.0) + shift) & 255;
  const int saturation =
      static_cast<int>(static_cast<float>(range) / static_cast<float>(std::max(value, 1)) * 255.0);

  const double place = hue * 6.0 / 255.0;
  const int next = static_cast<int>(place);
  const auto rest = static_cast<float>(place - next);
  const auto depth = static_cast<float>(saturation / 255.0);
  const int low = static_cast<int>(value * (1.0 - depth) + 0.5);
  const int falling = static_cast<int>(value * (1.0 - depth * rest) + 0.5);
  const int rising = static_cast<int>(value * (1.0 - depth * (1.0 - rest)) + 0.5);
  Pixel result = pixel_of(value, rising, low);
  result = next == 1 ? pixel_of(falling, value, low) : result;
  result = next == 2 ? pixel_of(low, value, rising) : result;
  result = next == 3 ? pixel_of(low, falling, value) : result;
  result = next == 4 ? pixel_of(rising, low, value) : result;
  return next == 5 ? pixel_of(value, low, falling) : result;
}

}  // namespace

void blend_with_level(std::uint8_t* levels, std::size_t count, int base, float factor) {
  for (std::size_t i = 0; i < count; ++i) levels[i] = blend(base, levels[i], factor);
}

void blend_with_gray(std::uint8_t* rgbx, std::size_t count, float factor) {
  auto* pixels = reinterpret_cast<Pixel*>(rgbx);
  for (std::size_t i = 0; i < count; ++i) {
    const Pixel pixel = pixels[i];
    const int gray = gray_level(pixel);
    pixels[i] =
        pixel_of(blend(gray, level_of(pixel, 0), factor), blend(gray, level_of(pixel, 1), factor),
                 blend(gray, level_of(pixel, 2), factor));
  }
}

/// With the image smoothed by Pillow's 3 x 3 filter, which leaves the border as it is.
void blend_with_smooth(const ImageView image, float factor, std::uint8_t* HWY_RESTRICT out) {
  const std::ptrdiff_t step = image.shape.pixel_bytes();
  const std::ptrdiff_t row_bytes = image.shape.row_bytes();
  std::memcpy(out, image.data, image.shape.size_bytes());
  for (int y = 1; y + 1 < image.shape.height; ++y) {
    const std::uint8_t* in = image.row(y);
    for (std::ptrdiff_t i = step; i < row_bytes - step; ++i) {
      std::uint16_t sum = 4 * in[i] + 6;
      for (int row = -1; row <= 1; ++row) {
        const std::uint8_t* at = in + i + row * row_bytes;
        sum += at[-step] + at[0] + at[step];
      }
      out[y * row_bytes + i] = blend(sum / 13, in[i], factor);
    }
  }
}

void turn_hues(std::uint8_t* rgbx, std::size_t count, int shift) {
  auto* pixels = reinterpret_cast<Pixel*>(rgbx);
  for (std::size_t i = 0; i < count; ++i) pixels[i] = turn_hue(pixels[i], shift);
}

std::int64_t sum_of_grays(const ImageView image) {
  const std::int64_t count = image.shape.pixels();
  if (image.shape.channels == 1)
    return std::accumulate(image.data, image.data + count, std::int64_t{0});
  std::int64_t sum = 0;
  const auto* pixels = reinterpret_cast<const Pixel*>(image.data);
  for (std::int64_t i = 0; i < count; ++i) sum += gray_level(pixels[i]);
  return sum;
}

/// To or from a single channel.
void convert_channels(const ImageView image, std::uint8_t* HWY_RESTRICT out) {
  const std::int64_t count = image.shape.pixels();
  if (image.shape.channels == 1) {
    for (std::int64_t i = 0; i < count; ++i)
      reinterpret_cast<Pixel*>(out)[i] = image.data[i] * 0x010101U;
  } else {
    for (std::int64_t i = 0; i < count; ++i)
      out[i] = gray_level(reinterpret_cast<const Pixel*>(image.data)[i]);
  }
}

void invert_and_mask(std::uint8_t* levels, std::size_t count, std::int16_t least_inverted,
                     std::uint8_t mask) {
  for (std::size_t i = 0; i < count; ++i) {
    levels[i] = (levels[i] < least_inverted ? levels[i] : 255 - levels[i]) & mask;
  }
}

}  // namespace stoker::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::ops {

HWY_EXPORT(blend_with_level);
HWY_EXPORT(blend_with_gray);
HWY_EXPORT(blend_with_smooth);
HWY_EXPORT(turn_hues);
HWY_EXPORT(sum_of_grays);
HWY_EXPORT(convert_channels);
HWY_EXPORT(invert_and_mask);

void adjust_brightness(Canvas& canvas, float factor) {
  HWY_DYNAMIC_DISPATCH(blend_with_level)(canvas.pixels(), canvas.shape().size_bytes(), 0, factor);
}

void adjust_contrast(Canvas& canvas, float factor) {
  const Shape shape = canvas.shape();
  const auto sum = static_cast<double>(HWY_DYNAMIC_DISPATCH(sum_of_grays)(canvas.view()));
  const auto mean = static_cast<int>(std::lround(sum / static_cast<double>(shape.pixels())));
  HWY_DYNAMIC_DISPATCH(blend_with_level)(canvas.pixels(), shape.size_bytes(), mean, factor);
}

void adjust_saturation(Canvas& canvas, float factor) {
  if (canvas.shape().channels == 1) return;
  HWY_DYNAMIC_DISPATCH(blend_with_gray)(canvas.pixels(), canvas.shape().pixels(), factor);
}

void adjust_sharpness(Canvas& canvas, float factor) {
  canvas.redraw(canvas.shape(), [&](const ImageView& image, std::uint8_t* out) {
    HWY_DYNAMIC_DISPATCH(blend_with_smooth)(image, factor, out);
  });
}

void shift_hue(Canvas& canvas, double turn) {
  if (canvas.shape().channels == 1) return;
  HWY_DYNAMIC_DISPATCH(turn_hues)(canvas.pixels(), canvas.shape().pixels(),
                                  static_cast<int>(turn * 255));
}

void make_gray(Canvas& canvas, int channels) {
  for (const int next : {1, channels}) {
    const Shape shape = canvas.shape();
    if (shape.channels == next) continue;
    canvas.redraw({shape.width, shape.height, next}, [](const ImageView& image, std::uint8_t* out) {
      HWY_DYNAMIC_DISPATCH(convert_channels)(image, out);
    });
  }
}

void solarize(Canvas& canvas, double threshold) {
  const auto least = static_cast<std::int16_t>(std::clamp(std::ceil(threshold), 0.0, 256.0));
  HWY_DYNAMIC_DISPATCH(invert_and_mask)(canvas.pixels(), canvas.shape().size_bytes(), least, 255);
}

void posterize(Canvas& canvas, int bits) {
  HWY_DYNAMIC_DISPATCH(invert_and_mask)(canvas.pixels(), canvas.shape().size_bytes(), 256,
                                        0xff00 >> bits);
}

}  // namespace stoker::ops
#endif
