#pragma once

#include "server/image/buffer.h"
#include "server/ops/filter.h"

namespace stoker::ops {

struct ResampleScratch {
  Buffer column_pairs;
  Buffer columns;
  Buffer row_pairs;
  Buffer shortened;
};

/// Filters along one axis, rounds to bytes, then filters along the other. The source must
/// have selected the filters' needed spans.
void resample(ImageReader& source, const Filter& x, const Filter& y, bool height_first,
              ResampleScratch& scratch, const PackedImage& out);

}  // namespace stoker::ops
