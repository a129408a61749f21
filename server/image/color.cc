#include "server/image/color.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/image/color.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::inline image {
namespace HWY_NAMESPACE {
namespace {

#include "server/image/vector_ops-inl.h"

template <int kPixelBytes>
void split_rows(const InterleavedView in, const PackedImage out, const Span rows) {
  const auto [width, height, channels] = out.shape;
  const std::ptrdiff_t plane_bytes = out.shape.plane_bytes();
  for (int y = 0; y < rows.size; ++y) {
    for (int x = 0; x < width; x += kVectorBytes) {
      const std::uint8_t* from = in.from(x, y).data;
      Levels red;
      Levels green;
      Levels blue;
      Levels alpha = hn::Set(kLevels, 255);
      if constexpr (kPixelBytes == 1) red = hn::LoadU(kLevels, from);
      if constexpr (kPixelBytes == 2) hn::LoadInterleaved2(kLevels, from, red, alpha);
      if constexpr (kPixelBytes <= 2) green = blue = red;
      if constexpr (kPixelBytes == 3) hn::LoadInterleaved3(kLevels, from, red, green, blue);
      if constexpr (kPixelBytes == 4) hn::LoadInterleaved4(kLevels, from, red, green, blue, alpha);
      if (kPixelBytes > 2 && channels == 1) red = gray_of(red, green, blue);
      std::uint8_t* to = out.row(0, rows.begin + y) + x;
      hn::StoreU(red, kLevels, to);
      if (channels == 1) continue;
      hn::StoreU(green, kLevels, to + plane_bytes);
      hn::StoreU(blue, kLevels, to + 2 * plane_bytes);
      if (channels == 4) hn::StoreU(alpha, kLevels, to + 3 * plane_bytes);
    }
  }
}

}  // namespace

void split_any(const InterleavedView& in, const PackedImage& out, Span rows) {
  std::array{split_rows<1>, split_rows<2>, split_rows<3>, split_rows<4>}[in.pixel_bytes - 1](
      in, out, rows);
}

void join_row(const ImageView image, int y, std::uint8_t* out) {
  for (std::ptrdiff_t x = 0; x < image.shape.width; x += kVectorBytes) {
    const auto load = [&](int channel) HWY_ATTR {
      return hn::LoadU(kLevels, image.row(std::min(channel, image.shape.channels - 1), y) + x);
    };
    hn::StoreInterleaved4(load(0), load(1), load(2), load(3), kLevels, out + 4 * x);
  }
}

void weigh_colors(const ImageView image, std::uint8_t* out) {
  for (std::ptrdiff_t i = 0; i < image.shape.pixels(); i += kVectorBytes) {
    const auto load = [&](int channel)
                          HWY_ATTR { return hn::LoadU(kLevels, image.plane(channel) + i); };
    hn::StoreU(gray_of(load(0), load(1), load(2)), kLevels, out + i);
  }
}

}  // namespace HWY_NAMESPACE
}  // namespace stoker::inline image
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::inline image {

HWY_EXPORT(split_any);
HWY_EXPORT(join_row);
HWY_EXPORT(weigh_colors);

void split_channels(const InterleavedView& in, const PackedImage& out, Span rows) {
  HWY_DYNAMIC_DISPATCH(split_any)(in, out, rows);
}

void join_channels(const ImageView& image, int y, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(join_row)(image, y, out);
}

void convert_to_gray(const ImageView& image, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(weigh_colors)(image, out);
}

}  // namespace stoker::inline image
#endif
