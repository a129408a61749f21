#pragma once

// Pillow's conversions between RGB, RGBA and RGBA whose colours are multiplied by alpha.

#include "server/ops/canvas.h"

namespace stoker::ops {

/// Adds an opaque alpha channel, or drops the one that there is.
void set_alpha_channel(Canvas& canvas, bool has_alpha);
void multiply_by_alpha(Canvas& canvas);
void divide_by_alpha(Canvas& canvas);

}  // namespace stoker::ops
