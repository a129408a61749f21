#pragma once

// Changes by a table for each channel, which may follow from its histogram. They give Pillow's very
// levels.

#include "server/ops/canvas.h"

namespace stoker::ops {

/// `tables` has 256 levels for each channel.
void look_up_levels(Canvas& canvas, Bytes tables);
void stretch_contrast(Canvas& canvas);
void equalize(Canvas& canvas);

}  // namespace stoker::ops
