#pragma once

// Pillow's blurs, level for level. The edge's pixels stand for those beyond it.

#include "server/ops/canvas.h"

namespace stoker::ops {

/// Keeps a box's sum within 16 bits.
inline constexpr int kMaxBoxBlurRadius = 100;

void box_blur(Canvas& canvas, float radius_x, float radius_y);
/// Three box blurs along each axis.
void gaussian_box_blur(Canvas& canvas, float sigma_x, float sigma_y);

}  // namespace stoker::ops
