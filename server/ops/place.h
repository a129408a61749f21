#pragma once

#include "server/image/image.h"

namespace stoker::ops {

/// One row of a batch's array, and where an image lies within it.
struct Frame {
  Shape shape;
  bool channels_last = false;
  /// 1, 2, 4 or 8.
  std::size_t element_bytes = 1;
  int left = 0;
  int top = 0;
};

/// Writes the whole frame, past the CPU's caches: zeros, and for the packed image the elements that
/// `table` has for its levels, 256 for each channel. They are visible to other threads on return.
void place_image(const ImageView& image, const void* table, const Frame& frame, std::uint8_t* out);

}  // namespace stoker::ops
