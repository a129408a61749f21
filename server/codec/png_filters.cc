#include "server/codec/png_filters.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/codec/png_filters.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::codec::HWY_NAMESPACE {
namespace {

#include "server/image/vector_ops-inl.h"

constexpr hn::Full128<std::int16_t> kPixel;
constexpr hn::Full64<std::uint8_t> kPixelBytes;
using Pixel = hn::Vec<decltype(kPixel)>;

/// Each pixel waits for the one to its left, so a vector holds only one.
template <class Predict>
HWY_INLINE void add_predictions(const std::uint8_t* in, const std::uint8_t* above, int pixel_bytes,
                                std::ptrdiff_t size_bytes, std::uint8_t* out,
                                const Predict& predict) {
  Pixel left = hn::Zero(kPixel);
  Pixel corner = left;
  for (std::ptrdiff_t i = 0; i < size_bytes; i += pixel_bytes) {
    const Pixel up = hn::PromoteTo(kPixel, hn::LoadU(kPixelBytes, above + i));
    const Pixel stored = hn::PromoteTo(kPixel, hn::LoadU(kPixelBytes, in + i));
    // Adding bytes leaves out the carry.
    const hn::Full128<std::uint8_t> bytes;
    left = hn::BitCast(kPixel,
                       hn::BitCast(bytes, stored) + hn::BitCast(bytes, predict(left, up, corner)));
    corner = up;
    hn::StoreU(hn::DemoteTo(kPixelBytes, left), kPixelBytes, out + i);
  }
}

HWY_INLINE Pixel paeth(Pixel left, Pixel up, Pixel corner) {
  const Pixel from_left = hn::Abs(up - corner);
  const Pixel from_up = hn::Abs(left - corner);
  const Pixel from_corner = hn::Abs(left + (up - corner - corner));
  return hn::IfThenElse(from_left > hn::Min(from_up, from_corner),
                        hn::IfThenElse(from_up > from_corner, corner, up), left);
}

}  // namespace

void unfilter(PngFilter filter, const std::uint8_t* in, const std::uint8_t* above, int pixel_bytes,
              std::ptrdiff_t size_bytes, std::uint8_t* out) {
  const auto add = [&](const auto& predict) HWY_ATTR {
    add_predictions(in, above, pixel_bytes, size_bytes, out, predict);
  };
  if (filter == PngFilter::kNone) {
    std::memcpy(out, in, size_bytes);
  } else if (filter == PngFilter::kUp) {
    for (std::ptrdiff_t i = 0; i < size_bytes; i += kVectorBytes) {
      hn::StoreU(hn::LoadU(kLevels, in + i) + hn::LoadU(kLevels, above + i), kLevels, out + i);
    }
  } else if (filter == PngFilter::kSub) {
    add([](Pixel left, Pixel, Pixel) HWY_ATTR { return left; });
  } else if (filter == PngFilter::kAverage) {
    add([](Pixel left, Pixel up, Pixel) HWY_ATTR { return hn::ShiftRight<1>(left + up); });
  } else {
    add([](Pixel left, Pixel up, Pixel corner) HWY_ATTR { return paeth(left, up, corner); });
  }
}

}  // namespace stoker::codec::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::codec {

HWY_EXPORT(unfilter);

void unfilter_row(PngFilter filter, const std::uint8_t* in, const std::uint8_t* above,
                  int pixel_bytes, std::ptrdiff_t size_bytes, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(unfilter)(filter, in, above, pixel_bytes, size_bytes, out);
}

}  // namespace stoker::codec
#endif
