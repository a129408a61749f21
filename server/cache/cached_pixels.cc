#include "server/cache/cached_pixels.h"

#include <algorithm>

namespace stoker::cache {

void store_pixels(const PixelHeader& header, ImageReader& source, Item& item) {
  constexpr int kStripRows = 16;
  const Shape shape = header.shape;
  source.select(shape.whole());
  new (item.data()) PixelHeader(header);
  std::uint8_t* out = item.data() + sizeof header;
  for (int top = 0; top < shape.height; top += kStripRows) {
    const ImageView strip = source.next_rows(std::min(kStripRows, shape.height - top));
    for (int y = 0; y < strip.shape.height; ++y) {
      for (int channel = 0; channel < shape.channels; ++channel) {
        out = std::copy_n(strip.row(channel, y), shape.width, out);
      }
    }
  }
}

ImageView cached_image(const Item& item) {
  const Shape shape = PixelHeader::of(item).shape;
  return {item.bytes().data() + sizeof(PixelHeader), std::ptrdiff_t{shape.width} * shape.channels,
          shape.width, shape};
}

}  // namespace stoker::cache
