#pragma once

#include <utility>

#include "server/image/color.h"

namespace stoker::codec {

/// For a decoder that yields its window at once.
class InterleavedReader : public ImageReader {
 public:
  explicit InterleavedReader(const Shape& shape) : shape_(shape) {}

  Shape shape() const final { return shape_; }
  void select(const Box& window) final {
    rows_ = decode(window);
    width_ = window.x.size;
  }
  ImageView next_rows(int count) final {
    const PackedImage strip = PackedImage::in(planes_, {width_, count, shape_.channels});
    split_channels(std::exchange(rows_, rows_.from(0, count)), strip);
    return strip.view();
  }

 private:
  /// The result starts at the window's corner, and has a Buffer's slack.
  virtual InterleavedView decode(const Box& window) = 0;

  Shape shape_;
  InterleavedView rows_;
  int width_ = 0;
  Buffer planes_;
};

}  // namespace stoker::codec
