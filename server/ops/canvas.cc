#include "server/ops/canvas.h"

namespace stoker::ops {

void Canvas::begin(ImageReader& source) {
  source_ = &source;
  geometry_ = Geometry(source.shape());
}

std::uint8_t* Canvas::pixels() {
  const Box whole = front_shape_.whole();
  const bool is_drawn = source_ == nullptr && geometry_.steps().empty() &&
                        geometry_.x() == AxisView{whole.x} && geometry_.y() == AxisView{whole.y};
  if (!is_drawn) {
    MemoryReader front(packed_view(buffers_[front_].data(), front_shape_));
    renderer_.render(geometry_, source_ != nullptr ? *source_ : front, buffers_[1 - front_]);
    swap_in(shape());
  }
  return buffers_[front_].data();
}

ImageView Canvas::view() { return packed_view(pixels(), shape()); }

void Canvas::swap_in(const Shape& shape) {
  source_ = nullptr;
  front_ = 1 - front_;
  front_shape_ = shape;
  geometry_ = Geometry(shape);
}

}  // namespace stoker::ops
