// Pillow converts to HSV and back in a mix of floats and doubles. This does it in whole numbers.
// The two differ only where a hue is exactly a whole number, and Pillow's rounding errors may leave
// it one short. Whether they do depends on that number alone.

#include "server/ops/hue.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/ops/hue.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::ops::HWY_NAMESPACE {
namespace {

#include "server/image/vector_ops-inl.h"

/// Bit h % 8 of byte h / 8, for each hue h.
alignas(16) constexpr std::array<std::uint8_t, 32> kFallsShort = [] {
  std::array<std::uint8_t, 32> bits{};
  for (int hue = 0; hue < 255; ++hue) {
    // In 85ths of a sixth, from the nearest of red, green and blue.
    const int primary = (hue + 42) / 85;
    const int distance = 2 * hue - 170 * primary;
    const float middle = static_cast<float>(85 - (distance < 0 ? -distance : distance)) / 85;
    const double offset = distance < 0 ? middle - 1.0 : 1.0 - middle;
    const double turns = static_cast<float>(2 * (primary % 3) + offset) / 6.0 + 1.0;
    const auto turn = static_cast<float>(turns - static_cast<int>(turns));
    if (static_cast<int>(turn * 255.0) < hue) bits[hue / 8] |= 1 << hue % 8;
  }
  return bits;
}();

HWY_INLINE Levels levels_of(int value) {
  return hn::Set(kLevels, static_cast<std::uint8_t>(value));
}

HWY_INLINE auto falls_short(Levels hue) {
  alignas(16) static constexpr std::uint8_t kBits[16] = {1, 2, 4, 8, 16, 32, 64, 128};
  const Levels byte = hn::ShiftRight<3>(hue) & levels_of(15);
  const Levels bits =
      hn::IfThenElse(hn::TestBit(hue, levels_of(128)),
                     hn::TableLookupBytes(hn::LoadDup128(kLevels, &kFallsShort[16]), byte),
                     hn::TableLookupBytes(hn::LoadDup128(kLevels, kFallsShort.data()), byte));
  return hn::TestBit(bits,
                     hn::TableLookupBytes(hn::LoadDup128(kLevels, kBits), hue & levels_of(7)));
}

/// Rounded down. The numbers are small enough for a float's quotient to tell.
HWY_INLINE Shorts scaled_quotient(Shorts dividend, float scale, Shorts divisor) {
  const auto half_of = [&](int half) HWY_ATTR {
    const auto floats_of = [&](Shorts numbers) HWY_ATTR {
      return hn::ConvertTo(kFloats, widen_half(kInts, numbers, half));
    };
    return hn::ConvertTo(kInts, floats_of(dividend) * hn::Set(kFloats, scale) / floats_of(divisor));
  };
  return narrow_blocks(kShorts, half_of(0), half_of(1));
}

HWY_INLINE Shorts high_product(Shorts one, Shorts other) {
  return hn::BitCast(kShorts, hn::MulHigh(hn::BitCast(kWords, one), hn::BitCast(kWords, other)));
}

struct Hsv {
  /// An implicit one would lack the target's attributes, which NEON's vectors need.
  HWY_INLINE Hsv() {}

  Levels hue;
  Levels value;
  /// Saturation times value, unsigned, for each half of the lanes.
  Shorts depth[2];
};

HWY_INLINE Hsv to_hsv(Levels red, Levels green, Levels blue) {
  Hsv hsv;
  hsv.value = hn::Max(hn::Max(red, green), blue);
  const Levels range = hsv.value - hn::Min(hn::Min(red, green), blue);
  const auto by_primary = [&](Levels if_red, Levels if_green, Levels if_blue) HWY_ATTR {
    return hn::IfThenElse(red == hsv.value, if_red,
                          hn::IfThenElse(green == hsv.value, if_green, if_blue));
  };
  const Levels ahead = by_primary(green, blue, red);
  const Levels behind = by_primary(blue, red, green);
  const Levels sixths =
      by_primary(hn::IfThenElseZero(green < blue, levels_of(6)), levels_of(2), levels_of(4));
  Shorts hues[2];
  Shorts remainders[2];
  STOKER_UNROLL
  for (int half = 0; half < 2; ++half) {
    const auto wide = [&](Levels levels) HWY_ATTR { return widen_half(kShorts, levels, half); };
    const Shorts span = wide(hn::Max(range, levels_of(1)));
    const Shorts place = wide(sixths) * span + wide(ahead) - wide(behind);
    hues[half] = scaled_quotient(place, 42.5F, span);
    remainders[half] = place * shorts_of(85) - hues[half] * (span + span);
    hsv.depth[half] =
        scaled_quotient(wide(range), 255, wide(hn::Max(hsv.value, levels_of(1)))) * wide(hsv.value);
  }
  const Levels hue = narrow_to_levels(hues[0], hues[1]);
  const auto is_whole = narrow_to_levels(remainders[0], remainders[1]) == hn::Zero(kLevels);
  hsv.hue = hue + hn::VecFromMask(kLevels, hn::And(is_whole, falls_short(hue)));
  return hsv;
}

HWY_INLINE void store_as_rgb(const Hsv& hsv, std::uint8_t* red, std::ptrdiff_t plane_bytes) {
  Shorts sixths[2];
  Shorts to_least[2];
  Shorts to_middle[2];
  STOKER_UNROLL
  for (int half = 0; half < 2; ++half) {
    const Shorts depth = hsv.depth[half];
    const Shorts place = hn::ShiftLeft<1>(widen_half(kShorts, hsv.hue, half));
    sixths[half] = high_product(place, shorts_of(65536 / 85 + 1));
    const Shorts rest = place - sixths[half] * shorts_of(85);
    const Shorts part =
        hn::IfThenElse(hn::TestBit(sixths[half], shorts_of(1)), rest, shorts_of(85) - rest);
    to_least[half] = high_product(depth + shorts_of(128), shorts_of(257));
    // depth * part / (255 * 85), rounded: an estimate that is low by less than 1.1, and its
    // remainder.
    constexpr int kDivisor = 255 * 85;
    const Shorts estimate = hn::BitCast(
        kShorts, hn::ShiftRight<7>(hn::BitCast(
                     kWords, high_product(depth, part * shorts_of((1 << 23) / kDivisor)))));
    const Shorts remainder = depth * part - estimate * shorts_of(kDivisor);
    to_middle[half] = estimate - hn::VecFromMask(kShorts, remainder > shorts_of(kDivisor / 2));
  }
  const Levels sixth = narrow_to_levels(sixths[0], sixths[1]);
  const Levels least = narrow_to_levels(to_least[0], to_least[1]);
  const Levels middle = narrow_to_levels(to_middle[0], to_middle[1]);
  // For red, in each sixth from -4 on: whether it is the least, or the middle one.
  alignas(16) static constexpr std::uint8_t kIsLeast[16] = {255, 255, 0, 0, 0, 0, 255, 255};
  alignas(16) static constexpr std::uint8_t kIsMiddle[16] = {0, 0, 255, 0, 0, 255, 0, 0, 255};
  STOKER_UNROLL
  for (int channel = 0; channel < 3; ++channel) {
    const Levels index = sixth + levels_of(4 - 2 * channel);
    const Levels drop = (least & hn::TableLookupBytes(hn::LoadDup128(kLevels, kIsLeast), index)) |
                        (middle & hn::TableLookupBytes(hn::LoadDup128(kLevels, kIsMiddle), index));
    hn::Store(hsv.value - drop, kLevels, red + channel * plane_bytes);
  }
}

}  // namespace

void turn_hues(const PackedImage image, int shift) {
  const std::ptrdiff_t plane_bytes = image.shape.plane_bytes();
  for (std::ptrdiff_t i = 0; i < image.shape.pixels(); i += kVectorBytes) {
    std::uint8_t* red = image.data + i;
    Hsv hsv = to_hsv(hn::Load(kLevels, red), hn::Load(kLevels, red + plane_bytes),
                     hn::Load(kLevels, red + 2 * plane_bytes));
    hsv.hue += levels_of(shift);
    store_as_rgb(hsv, red, plane_bytes);
  }
}

}  // namespace stoker::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::ops {

HWY_EXPORT(turn_hues);

void shift_hue(Canvas& canvas, double turn) {
  if (canvas.shape().channels == 1) return;
  HWY_DYNAMIC_DISPATCH(turn_hues)(canvas.pixels(), static_cast<int>(turn * 255));
}

}  // namespace stoker::ops
#endif
