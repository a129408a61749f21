#pragma once
// Cached RGB pixels have no fourth byte: each row is its red, then its green, then its blue.

#include "server/cache/arena.h"
#include "server/image/buffer.h"

namespace stoker::cache {

/// Stands in front of the pixels in an item.
struct PixelHeader {
  Shape shape;
  /// Of the decoded image, before any operation.
  int source_width = 0;
  int source_height = 0;

  std::uint32_t item_bytes() const { return sizeof *this + shape.pixels() * shape.channels; }

  static const PixelHeader& of(const Item& item) {
    return *reinterpret_cast<const PixelHeader*>(item.bytes().data());
  }
};

/// Reads the whole image, which has the header's shape, and writes exactly the item's content.
void store_pixels(const PixelHeader& header, ImageReader& source, Item& item);

class CachedPixelReader final : public ImageReader {
 public:
  CachedPixelReader(const Item& item, Buffer& scratch)
      : shape_(PixelHeader::of(item).shape),
        pixels_(item.bytes().data() + sizeof(PixelHeader)),
        scratch_(scratch) {}

  Shape shape() const override { return shape_; }
  void select(const Box& window) override { window_ = window; }
  ImageView next_rows(int count) override;

 private:
  Shape shape_;
  const std::uint8_t* pixels_;
  Buffer& scratch_;
  /// What is left of it.
  Box window_;
};

}  // namespace stoker::cache
