#include "server/ops/geometry.h"

namespace stoker::ops {
namespace {

void narrow(AxisView& view, const Span& part) {
  view.span = {view.flipped ? view.span.end() - part.end() : view.span.begin + part.begin,
               part.size};
}

}  // namespace

Geometry::Geometry(const Shape& image)
    : channels_(image.channels), x_{image.whole().x}, y_{image.whole().y} {}

void Geometry::crop(const Box& box) {
  narrow(x_, box.x);
  narrow(y_, box.y);
}

void Geometry::resize(int width, int height, Resampling resampling, std::optional<Extent> shown_x,
                      std::optional<Extent> shown_y) {
  const Shape before = shape();
  if (width == before.width && height == before.height && !shown_x && !shown_y) return;
  Step& step = add_step(width, height);
  step.resizes = true;
  step.x.shown = shown_x;
  step.y.shown = shown_y;
  // Pillow's rule, from version 13 on. The order changes the rounding.
  step.height_first = resampling.arithmetic == Arithmetic::kPillow
                          ? before.height - height > std::max(2 * (before.width - width), 0)
                          : resampling.arithmetic == Arithmetic::kPillowHeightFirst;
  step.resampling = resampling;
}

void Geometry::pad(int left, int top, int right, int bottom, PadMode mode, Color fill) {
  if (left == 0 && top == 0 && right == 0 && bottom == 0) return;
  Step& step = add_step(left + x_.span.size + right, top + y_.span.size + bottom);
  step.x.pad_before = left;
  step.y.pad_before = top;
  step.pad_mode = mode;
  step.fill = fill;
}

Step& Geometry::add_step(int width, int height) {
  Step& step = steps_.emplace_back(Step{.x = {x_, width}, .y = {y_, height}});
  x_ = {{0, step.x.size}};
  y_ = {{0, step.y.size}};
  return step;
}

}  // namespace stoker::ops
