#pragma once

#include <vector>

#include "server/ops/filter.h"
#include "server/ops/geometry.h"
#include "server/ops/padding.h"
#include "server/ops/resample.h"

namespace stoker::ops {

/// Carries out geometries. It works backwards from the result to find what each step needs, so the
/// decoder is asked for no more than that. One per thread; it keeps its memory between images.
class Renderer {
 public:
  /// The result is packed.
  ImageView render(const Geometry& geometry, ImageReader& source, Buffer& result_memory);

 private:
  struct Pass {
    Step step;
    Shape shape;
    FilterBuilder filter_x;
    FilterBuilder filter_y;
    PadMap map_x;
    PadMap map_y;
    Buffer out;
  };

  std::vector<Pass> passes_;
  ResampleScratch scratch_;
};

}  // namespace stoker::ops
