#pragma once
// Cached pixels lie row by row, and within a row channel by channel. So a crop is near contiguous.

#include "server/cache/arena.h"
#include "server/image/buffer.h"

namespace stoker::cache {

/// Stands in front of the pixels in an item.
struct PixelHeader {
  Shape shape;
  /// Of the decoded image, before any operation.
  int source_width = 0;
  int source_height = 0;
  /// The EXIF tag by which it was turned, and by which its mask will be.
  int orientation = 1;

  std::uint32_t item_bytes() const { return sizeof *this + shape.pixels() * shape.channels; }

  static const PixelHeader& of(const Item& item) {
    return *reinterpret_cast<const PixelHeader*>(item.bytes().data());
  }
};

/// Reads the whole image, which has the header's shape, and writes exactly the item's content.
void store_pixels(const PixelHeader& header, ImageReader& source, Item& item);

ImageView cached_image(const Item& item);

}  // namespace stoker::cache
