#pragma once

#include <array>
#include <optional>

#include "server/ops/level_tables.h"
#include "server/ops/renderer.h"

namespace stoker::ops {

/// One image on its way through the transforms. Crops, flips, pads, resizes and changes by table
/// are only noted until a step needs the pixels. It keeps its memory between images.
class Canvas {
 public:
  /// The reader must last until pixels() has been called.
  void begin(ImageReader& source);

  Geometry& geometry() { return geometry_; }
  Shape shape() const { return geometry_.shape(); }
  /// The caller's to change in place.
  PackedImage pixels();
  ImageView view() { return pixels().view(); }
  /// Tables that follow one another become one.
  void map_levels(const LevelTables& tables);
  /// Calls `draw` with the image and room for the next one, which has that shape.
  template <class Draw>
  void redraw(Shape next, const Draw& draw) {
    const ImageView image = view();
    draw(image, PackedImage::in(buffers_[1 - front_], next));
    swap_in(next);
  }

 private:
  PackedImage front() const { return {buffers_[front_].data(), front_shape_}; }
  bool has_geometry() const;
  void swap_in(const Shape& shape);

  /// Null once the image lies in the front buffer.
  ImageReader* source_ = nullptr;
  Shape front_shape_;
  /// Still to be applied to the front buffer, before the geometry.
  std::optional<LevelTables> tables_;
  Geometry geometry_{{}};
  std::array<Buffer, 2> buffers_;
  int front_ = 0;
  Renderer renderer_;
};

}  // namespace stoker::ops
