#include "server/codec/jpeg/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/codec/jpeg/rows.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::codec::jpeg::HWY_NAMESPACE {
namespace {

#include "server/image/vector_ops-inl.h"

constexpr std::ptrdiff_t kShortLanes = hn::MaxLanes(kShorts);
constexpr hn::Rebind<std::uint8_t, decltype(kShorts)> kNarrow;

template <bool kVertical>
void upsample_in(const std::int16_t* near, const std::int16_t* far, int count, std::int16_t* out) {
  const auto column = [&](std::ptrdiff_t x) HWY_ATTR {
    const Shorts own = hn::LoadU(kShorts, near + x);
    return kVertical ? own * shorts_of(3) + hn::LoadU(kShorts, far + x) : own;
  };
  // The uneven rounding is libjpeg's dither.
  constexpr int kShift = kVertical ? 4 : 2;
  for (std::ptrdiff_t x = 0; x < count; x += kShortLanes) {
    const Shorts middle = column(x) * shorts_of(3);
    hn::StoreInterleaved2(
        hn::ShiftRight<kShift>(middle + column(x - 1) + shorts_of(kVertical ? 8 : 1)),
        hn::ShiftRight<kShift>(middle + column(x + 1) + shorts_of(kVertical ? 7 : 2)), kShorts,
        out + 2 * x);
  }
}

HWY_INLINE Shorts green_offset(Shorts blue, Shorts red) {
  const auto half = [](Shorts pairs) HWY_ATTR {
    const Shorts weights = hn::BitCast(kShorts, hn::Set(kInts, weight_pair(-11277, -23401)));
    return hn::ShiftRight<15>(dot_pairs(kInts, pairs, weights) + hn::Set(kInts, 1 << 14));
  };
  return narrow_blocks(kShorts, half(hn::InterleaveLower(kShorts, blue, red)),
                       half(hn::InterleaveUpper(kShorts, blue, red)));
}

}  // namespace

void upsample(const std::int16_t* near, const std::int16_t* far, int count, std::int16_t* out) {
  far == nullptr ? upsample_in<false>(near, near, count, out)
                 : upsample_in<true>(near, far, count, out);
}

void to_rgb(const std::int16_t* luma, const std::int16_t* blue, const std::int16_t* red, int count,
            std::uint8_t* out, std::ptrdiff_t plane_bytes) {
  for (std::ptrdiff_t x = 0; x < count; x += kShortLanes) {
    const Shorts y = hn::LoadU(kShorts, luma + x) + shorts_of(128);
    const Shorts cb = hn::LoadU(kShorts, blue + x);
    const Shorts cr = hn::LoadU(kShorts, red + x);
    const auto store = [&](int channel, Shorts offset) HWY_ATTR {
      hn::StoreU(hn::DemoteTo(kNarrow, y + offset), kNarrow, out + channel * plane_bytes + x);
    };
    // These fractions of 2^15 round every chroma value as libjpeg's tables do.
    store(0, cr + hn::MulFixedPoint15(cr, shorts_of(13173)));
    store(1, green_offset(cb, cr));
    store(2, cb + cb + hn::MulFixedPoint15(cb, shorts_of(-7471)));
  }
}

void to_gray(const std::int16_t* luma, int count, std::uint8_t* out) {
  for (std::ptrdiff_t x = 0; x < count; x += kShortLanes) {
    hn::StoreU(hn::DemoteTo(kNarrow, hn::LoadU(kShorts, luma + x) + shorts_of(128)), kNarrow,
               out + x);
  }
}

}  // namespace stoker::codec::jpeg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::codec::jpeg {

HWY_EXPORT(upsample);
HWY_EXPORT(to_rgb);
HWY_EXPORT(to_gray);

void upsample_row(const std::int16_t* near, const std::int16_t* far, int count, std::int16_t* out) {
  HWY_DYNAMIC_DISPATCH(upsample)(near, far, count, out);
}

void ycbcr_to_rgb(const std::int16_t* luma, const std::int16_t* blue, const std::int16_t* red,
                  int count, std::uint8_t* out, std::ptrdiff_t plane_bytes) {
  HWY_DYNAMIC_DISPATCH(to_rgb)(luma, blue, red, count, out, plane_bytes);
}

void luma_to_gray(const std::int16_t* luma, int count, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(to_gray)(luma, count, out);
}

}  // namespace stoker::codec::jpeg
#endif
