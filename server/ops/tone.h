#pragma once

// Changes of colour, each giving Pillow's very levels. A factor of 1 changes nothing.

#include "server/ops/canvas.h"

namespace stoker::ops {

void adjust_brightness(Canvas& canvas, float factor);
void adjust_contrast(Canvas& canvas, float factor);
void adjust_saturation(Canvas& canvas, float factor);
void adjust_sharpness(Canvas& canvas, float factor);
void make_gray(Canvas& canvas, int channels);
void solarize(Canvas& canvas, double threshold);
void posterize(Canvas& canvas, int bits);

}  // namespace stoker::ops
