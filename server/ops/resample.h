#pragma once

#include <cstdint>

#include "server/image/buffer.h"
#include "server/ops/filter.h"

namespace stoker::ops {

struct ResampleScratch {
  Buffer columns;
  Buffer resampled_columns;
  Buffer narrowed;
  Buffer shortened;
};

/// Filters along one axis, rounds to bytes, then filters along the other. The source must
/// have selected the filters' needed spans. The result is packed, and overruns into `out`'s slack.
void resample(ImageReader& source, const Filter& x, const Filter& y, bool height_first,
              ResampleScratch& scratch, std::uint8_t* out);

}  // namespace stoker::ops
