#pragma once

#include <array>
#include <optional>

#include "server/ops/renderer.h"

namespace stoker::ops {

/// One image on its way through the transforms. Crops, flips, pads and resizes are only noted until
/// a step needs the pixels. It keeps its memory between images.
class Canvas {
 public:
  /// The reader must last until pixels() has been called.
  void begin(ImageReader& source);

  Geometry& geometry() { return geometry_; }
  Shape shape() const { return geometry_.shape(); }
  /// Packed, and the caller's to change in place.
  std::uint8_t* pixels();
  ImageView view();
  /// Calls `draw` with the image and room for the next one, which has that shape.
  template <class Draw>
  void redraw(Shape next, const Draw& draw) {
    const ImageView image = view();
    draw(image, buffers_[1 - front_].resize(next.size_bytes()));
    swap_in(next);
  }

 private:
  void swap_in(const Shape& shape);

  /// Null once the image lies in the front buffer.
  ImageReader* source_ = nullptr;
  Shape front_shape_;
  Geometry geometry_{{}};
  std::array<Buffer, 2> buffers_;
  int front_ = 0;
  Renderer renderer_;
};

}  // namespace stoker::ops
