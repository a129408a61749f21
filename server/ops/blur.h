#pragma once

#include "server/ops/canvas.h"

namespace stoker::ops {

/// torchvision's, in floats and with mirrored edges. The kernel's sides are odd. Throws ConfigError
/// if the image is too small to be mirrored.
void gaussian_blur(Canvas& canvas, int kernel_width, int kernel_height, double sigma);

}  // namespace stoker::ops
