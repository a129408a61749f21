#pragma once

// Changes that follow from each channel's histogram, giving Pillow's very levels.

#include "server/ops/canvas.h"

namespace stoker::ops {

void stretch_contrast(Canvas& canvas);
void equalize(Canvas& canvas);

}  // namespace stoker::ops
