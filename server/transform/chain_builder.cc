#include "server/transform/chain_builder.h"

#include <cmath>

#include "server/ops/checks.h"
#include "server/ops/operations.h"

namespace stoker::transform {

Shape ChainBuilder::shape() {
  for (; followed_ < chain_.operations_size(); ++followed_) {
    shape_ = ops::result_shape(chain_.operations(followed_), shape_);
  }
  return shape_;
}

double ChainBuilder::draw_ratio(double min, double max) const {
  return std::exp(random_.uniform(std::log(min), std::log(max)));
}

void ChainBuilder::crop(const Box& box) { to_proto(box, *add().mutable_crop()); }

void ChainBuilder::resize(std::int64_t width, std::int64_t height,
                          proto::Interpolation interpolation) {
  const Shape after = ops::checked_resize(shape(), width, height);
  proto::Operation::Resize& resize = *add().mutable_resize();
  resize.mutable_size()->set_width(after.width);
  resize.mutable_size()->set_height(after.height);
  resize.set_interpolation(interpolation);
}

void ChainBuilder::pad(int left, int top, int right, int bottom, const proto::Padding& style) {
  if (left == 0 && top == 0 && right == 0 && bottom == 0) return;
  proto::Padding& pad = *add().mutable_pad() = style;
  pad.set_left(left);
  pad.set_top(top);
  pad.set_right(right);
  pad.set_bottom(bottom);
}

Box ChainBuilder::random_box(int width, int height) {
  const Shape image = shape();
  const int top = random_.below(image.height - height + 1);
  return {{random_.below(image.width - width + 1), width}, {top, height}};
}

void to_proto(const Box& box, proto::Box& message) {
  message.set_left(box.x.begin);
  message.set_top(box.y.begin);
  message.set_width(box.x.size);
  message.set_height(box.y.size);
}

int round_even(double value) { return static_cast<int>(std::nearbyint(std::min(value, 1e9))); }

}  // namespace stoker::transform
