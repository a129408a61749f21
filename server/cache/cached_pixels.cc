#include "server/cache/cached_pixels.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/cache/cached_pixels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::cache::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<std::uint8_t> kBytes;
constexpr std::ptrdiff_t kVectorBytes = hn::MaxLanes(kBytes);

}  // namespace

void split_row(const std::uint8_t* rgbx, std::ptrdiff_t width, std::uint8_t* out) {
  if (width < kVectorBytes) {
    for (std::ptrdiff_t i = 0; i < 3 * width; ++i) out[i] = rgbx[i % width * 4 + i / width];
    return;
  }
  for (std::ptrdiff_t next = 0; next < width; next += kVectorBytes) {
    // The last vector overlaps the one before, since another item may follow this one.
    const std::ptrdiff_t x = std::min(next, width - kVectorBytes);
    hn::Vec<decltype(kBytes)> red, green, blue, unused;  // NOLINT(readability-isolate-declaration)
    hn::LoadInterleaved4(kBytes, rgbx + 4 * x, red, green, blue, unused);
    hn::StoreU(red, kBytes, out + x);
    hn::StoreU(green, kBytes, out + width + x);
    hn::StoreU(blue, kBytes, out + 2 * width + x);
  }
}

/// A window's rows are too short for the CPU to foresee, so one further down is fetched meanwhile.
void join_row(const std::uint8_t* red, std::ptrdiff_t plane_bytes, std::ptrdiff_t count,
              std::ptrdiff_t ahead_bytes, std::uint8_t* rgbx) {
  for (std::ptrdiff_t x = 0; x < count; x += kVectorBytes) {
    const auto load = [&](std::ptrdiff_t channel) HWY_ATTR {
      const std::uint8_t* at = red + channel * plane_bytes + x;
      __builtin_prefetch(at + ahead_bytes, 0, 2);
      return hn::LoadU(kBytes, at);
    };
    hn::StoreInterleaved4(load(0), load(1), load(2), hn::Zero(kBytes), kBytes, rgbx + 4 * x);
  }
}

}  // namespace stoker::cache::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::cache {

HWY_EXPORT(split_row);
HWY_EXPORT(join_row);

void store_pixels(const PixelHeader& header, ImageReader& source, Item& item) {
  constexpr int kStripRows = 8;
  const Shape shape = header.shape;
  source.select(shape.whole());
  new (item.data()) PixelHeader(header);
  std::uint8_t* out = item.data() + sizeof header;
  for (int top = 0; top < shape.height; top += kStripRows) {
    const ImageView strip = source.next_rows(std::min(kStripRows, shape.height - top));
    for (int y = 0; y < strip.shape.height;
         ++y, out += std::ptrdiff_t{shape.width} * shape.channels) {
      if (shape.channels != 3) {
        std::memcpy(out, strip.row(y), shape.row_bytes());
      } else {
        HWY_DYNAMIC_DISPATCH(split_row)(strip.row(y), shape.width, out);
      }
    }
  }
}

ImageView CachedPixelReader::next_rows(int count) {
  constexpr int kRowsAhead = 8;
  const std::ptrdiff_t width = shape_.width;
  const std::ptrdiff_t stride_bytes = width * shape_.channels;
  const std::uint8_t* in = pixels_ + window_.y.begin * stride_bytes + window_.x.begin;
  const Shape strip{window_.x.size, count, shape_.channels};
  const int rows_left = window_.y.size;
  window_.y = {window_.y.begin + count, rows_left - count};
  if (strip.channels != 3)
    return {in + std::ptrdiff_t{window_.x.begin} * (strip.channels - 1), stride_bytes, strip};

  std::uint8_t* out = scratch_.resize(strip.size_bytes());
  for (int y = 0; y < count; ++y) {
    const std::ptrdiff_t ahead_bytes = y + kRowsAhead < rows_left ? kRowsAhead * stride_bytes : 0;
    HWY_DYNAMIC_DISPATCH(join_row)
    (in + y * stride_bytes, width, strip.width, ahead_bytes, out + y * strip.row_bytes());
  }
  return packed_view(out, strip);
}

}  // namespace stoker::cache
#endif
