#include "server/ops/canvas.h"

namespace stoker::ops {

void Canvas::begin(ImageReader& source) {
  source_ = &source;
  tables_.reset();
  geometry_ = Geometry(source.shape());
}

bool Canvas::has_geometry() const {
  const Box whole = front_shape_.whole();
  return source_ != nullptr || !geometry_.steps().empty() || geometry_.x() != AxisView{whole.x} ||
         geometry_.y() != AxisView{whole.y};
}

PackedImage Canvas::pixels() {
  if (tables_) look_up(*tables_, front());
  tables_.reset();
  if (has_geometry()) {
    MemoryReader drawn(front().view());
    renderer_.render(geometry_, source_ != nullptr ? *source_ : drawn, buffers_[1 - front_]);
    swap_in(shape());
  }
  return front();
}

void Canvas::map_levels(const LevelTables& tables) {
  if (has_geometry()) pixels();
  if (!tables_) {
    tables_ = tables;
    return;
  }
  for (std::size_t channel = 0; channel < tables.size(); ++channel) {
    for (std::uint8_t& level : (*tables_)[channel]) level = tables[channel][level];
  }
}

void Canvas::swap_in(const Shape& shape) {
  source_ = nullptr;
  front_ = 1 - front_;
  front_shape_ = shape;
  geometry_ = Geometry(shape);
}

}  // namespace stoker::ops
