#pragma once
// What each Operation of proto/program.proto means.

#include "proto/program.pb.h"
#include "server/ops/canvas.h"

namespace stoker::ops {

/// Throws ConfigError unless the operation suits an image of that shape. In both shapes, a width of
/// 0 stands for a size that is not known yet.
Shape result_shape(const proto::Operation& operation, const Shape& before);

/// Checks it first, as result_shape() does.
void apply(const proto::Operation& operation, Canvas& canvas);

/// Throws ConfigError unless the box lies within the image, and has sides of at least that length.
void check_box(const proto::Box& box, const Shape& image, int least_side);

}  // namespace stoker::ops
