#pragma once

#include <vector>

#include "server/augment/filter.h"
#include "server/augment/geometry.h"
#include "server/augment/padding.h"
#include "server/augment/resample.h"

namespace stoker {

/// Carries out geometries. It works backwards from the result to find what each step needs, so the
/// decoder is asked for no more than that. One per thread; it keeps its memory between images.
class Renderer {
 public:
  /// The result is packed.
  ImageView render(const Geometry& geometry, ImageReader& source, Buffer& result_memory);

 private:
  struct Stage {
    Step step;
    Shape shape;
    FilterBuilder filter_x;
    FilterBuilder filter_y;
    PadMap map_x;
    PadMap map_y;
    Buffer out;
  };

  std::vector<Stage> stages_;
  ResampleScratch scratch_;
};

}  // namespace stoker
