#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/touch.h"
#include "server/codec/buffer.h"
#include "server/codec/image.h"

namespace stoker {

/// Of a sample's pictures. A width of 0 stands for a size that only the image can tell.
using Shapes = std::vector<Shape>;

inline bool are_known(const Shapes& shapes) {
  return std::ranges::all_of(shapes, [](const Shape& shape) { return shape.width > 0; });
}

/// A sample that only has to be written into its batch.
struct Rendered {
  struct Picture {
    /// Lies in the rendering thread's scratch until keep() is called.
    ImageView image;
    Erasure erasure;
    std::shared_ptr<const Buffer> kept;
  };

  /// The image or its views, and then the mask.
  std::vector<Picture> pictures;
  std::string fields;
  std::string caption;

  Shapes shapes() const {
    Shapes shapes(pictures.size());
    std::ranges::transform(pictures, shapes.begin(),
                           [](auto& picture) { return picture.image.shape; });
    return shapes;
  }
  bool has_shapes(const Shapes& shapes) const {
    return std::ranges::equal(pictures, shapes, {},
                              [](auto& picture) { return picture.image.shape; });
  }

  /// Throws OutOfMemory.
  void keep();

  /// Once it has been written. The shapes and the caption stay.
  void let_go() {
    for (Picture& picture : pictures) picture.kept.reset();
    std::string().swap(fields);
  }
};

}  // namespace stoker
