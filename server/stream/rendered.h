#pragma once

#include <memory>
#include <string>
#include <vector>

#include "proto/protocol.pb.h"
#include "server/program/executor.h"

namespace stoker::stream {

/// Of a sample's pictures. A width of 0 stands for a size that only the image can tell.
using Shapes = std::vector<Shape>;

inline bool are_known(const Shapes& shapes) {
  return std::ranges::all_of(shapes, [](const Shape& shape) { return shape.width > 0; });
}

/// A sample that only has to be written into its batch.
struct Rendered {
  std::vector<program::Picture> pictures;
  std::string fields;
  std::string caption;
  std::vector<proto::Trap> traps;

  Shapes shapes() const {
    Shapes shapes(pictures.size());
    std::ranges::transform(pictures, shapes.begin(),
                           [](auto& picture) { return picture.image.shape; });
    return shapes;
  }

  /// Copies the pictures out of the executing thread's scratch memory. Throws OutOfMemory.
  void keep();

  /// Once it has been written. The shapes and the caption stay.
  void let_go() {
    for (program::Picture& picture : pictures) picture.kept.reset();
    std::string().swap(fields);
  }
};

}  // namespace stoker::stream
