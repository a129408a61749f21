#include "server/ops/tone.h"

#include <algorithm>
#include <cmath>

#include "server/image/color.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/ops/tone.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::ops::HWY_NAMESPACE {
namespace {

#include "server/image/vector_ops-inl.h"

/// Pillow's blend, in floats.
HWY_INLINE Levels blend(Levels base, Levels levels, float factor) {
  Shorts halves[2];
  STOKER_UNROLL
  for (int half = 0; half < 2; ++half) {
    Ints quarters[2];
    STOKER_UNROLL
    for (int quarter = 0; quarter < 2; ++quarter) {
      const auto floats_of = [&](Levels bytes) HWY_ATTR {
        return hn::ConvertTo(kFloats, widen_half(kInts, widen_half(kShorts, bytes, half), quarter));
      };
      const Floats from = floats_of(base);
      quarters[quarter] =
          hn::ConvertTo(kInts, from + hn::Set(kFloats, factor) * (floats_of(levels) - from));
    }
    halves[half] = narrow_blocks(kShorts, quarters[0], quarters[1]);
  }
  return narrow_to_levels(halves[0], halves[1]);
}

/// Pillow's 3 x 3 filter: the middle weighs 5, and each of the others 1.
HWY_INLINE Levels smooth(const std::uint8_t* middle, std::ptrdiff_t stride_bytes) {
  Shorts halves[2];
  STOKER_UNROLL
  for (int half = 0; half < 2; ++half) {
    const auto at = [&](std::ptrdiff_t offset) HWY_ATTR {
      return widen_half(kShorts, hn::LoadU(kLevels, middle + offset), half);
    };
    Shorts sum = hn::ShiftLeft<2>(at(0)) + shorts_of(6);
    STOKER_UNROLL
    for (int row = -1; row <= 1; ++row) {
      sum += at(row * stride_bytes - 1) + at(row * stride_bytes) + at(row * stride_bytes + 1);
    }
    halves[half] = hn::MulHigh(sum, shorts_of(65536 / 13 + 1));
  }
  return narrow_to_levels(halves[0], halves[1]);
}

}  // namespace

void blend_with_gray(const PackedImage image, float factor) {
  for (std::ptrdiff_t i = 0; i < image.shape.pixels(); i += kVectorBytes) {
    const auto load = [&](int channel)
                          HWY_ATTR { return hn::Load(kLevels, image.plane(channel) + i); };
    const Levels colors[3] = {load(0), load(1), load(2)};
    const Levels gray = gray_of(colors[0], colors[1], colors[2]);
    STOKER_UNROLL
    for (int channel = 0; channel < 3; ++channel) {
      hn::Store(blend(gray, colors[channel], factor), kLevels, image.plane(channel) + i);
    }
  }
}

/// Pillow's smoothing leaves the border as it is.
void blend_with_smooth(const ImageView image, float factor, const PackedImage out) {
  const auto [width, height, channels] = image.shape;
  for (int channel = 0; channel < channels; ++channel) {
    for (int y = 1; y + 1 < height; ++y) {
      const std::uint8_t* in = image.row(channel, y);
      std::uint8_t* to = out.row(channel, y);
      for (int x = 1; x + 1 < width; x += kVectorBytes) {
        hn::StoreU(blend(smooth(in + x, width), hn::LoadU(kLevels, in + x), factor), kLevels,
                   to + x);
      }
      to[0] = in[0];
      to[width - 1] = in[width - 1];
    }
    for (const int y : {0, height - 1})
      std::memcpy(out.row(channel, y), image.row(channel, y), width);
  }
}

std::uint64_t sum_of_grays(const ImageView image) {
  const hn::ScalableTag<std::uint64_t> d64;
  auto sums = hn::Zero(d64);
  const std::ptrdiff_t count = image.shape.pixels();
  for (std::ptrdiff_t i = 0; i < count; i += kVectorBytes) {
    const auto load = [&](int channel)
                          HWY_ATTR { return hn::Load(kLevels, image.plane(channel) + i); };
    Levels gray = image.shape.channels == 1 ? load(0) : gray_of(load(0), load(1), load(2));
    if (count - i < kVectorBytes) gray = hn::IfThenElseZero(hn::FirstN(kLevels, count - i), gray);
    sums += hn::SumsOf8(gray);
  }
  return hn::GetLane(hn::SumOfLanes(d64, sums));
}

}  // namespace stoker::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::ops {

HWY_EXPORT(blend_with_gray);
HWY_EXPORT(blend_with_smooth);
HWY_EXPORT(sum_of_grays);

namespace {

template <class Change>
void change_levels(Canvas& canvas, const Change& change) {
  const LevelTable table = table_of(change);
  canvas.map_levels({table, table, table});
}

void blend_with_level(Canvas& canvas, int base, float factor) {
  change_levels(canvas, [&](int level) {
    const float mixed = static_cast<float>(base) + factor * static_cast<float>(level - base);
    return static_cast<int>(std::clamp(mixed, 0.0F, 255.0F));
  });
}

}  // namespace

void adjust_brightness(Canvas& canvas, float factor) { blend_with_level(canvas, 0, factor); }

void adjust_contrast(Canvas& canvas, float factor) {
  const auto sum = static_cast<double>(HWY_DYNAMIC_DISPATCH(sum_of_grays)(canvas.view()));
  const double mean = sum / static_cast<double>(canvas.shape().pixels());
  blend_with_level(canvas, static_cast<int>(std::lround(mean)), factor);
}

void adjust_saturation(Canvas& canvas, float factor) {
  if (canvas.shape().channels > 1) HWY_DYNAMIC_DISPATCH(blend_with_gray)(canvas.pixels(), factor);
}

void adjust_sharpness(Canvas& canvas, float factor) {
  canvas.redraw(canvas.shape(), [&](const ImageView& image, const PackedImage& out) {
    HWY_DYNAMIC_DISPATCH(blend_with_smooth)(image, factor, out);
  });
}

void make_gray(Canvas& canvas, int channels) {
  const Shape shape = canvas.shape();
  if (shape.channels == 1 && channels == 1) return;
  canvas.redraw({shape.width, shape.height, channels},
                [&](const ImageView& image, const PackedImage& out) {
                  if (shape.channels > 1) convert_to_gray(image, out.data);
                  const std::uint8_t* gray = shape.channels > 1 ? out.data : image.data;
                  for (int channel = shape.channels > 1 ? 1 : 0; channel < channels; ++channel) {
                    std::memcpy(out.plane(channel), gray, shape.pixels());
                  }
                });
}

void solarize(Canvas& canvas, double threshold) {
  change_levels(canvas, [&](int level) { return level < threshold ? level : 255 - level; });
}

void posterize(Canvas& canvas, int bits) {
  change_levels(canvas, [&](int level) { return level & 0xff00 >> bits; });
}

}  // namespace stoker::ops
#endif
