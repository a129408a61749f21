#pragma once

#include "server/ops/canvas.h"

namespace stoker::ops {

/// By that part of a full turn, through Pillow's HSV of a byte for each of the three.
void shift_hue(Canvas& canvas, double turn);

}  // namespace stoker::ops
