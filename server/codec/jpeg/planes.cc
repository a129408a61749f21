#include "server/codec/jpeg/planes.h"

#include <algorithm>

#include "common/ring_layout.h"

namespace stoker::codec::jpeg {
namespace {

/// Samples before each row. One is needed, and this many keep rows aligned.
constexpr std::ptrdiff_t kMargin = 32;

}  // namespace

void Planes::begin(const Layout& layout, TileSource& source, const Box& mcus) {
  layout_ = &layout;
  source_ = &source;
  box_ = source.begin(mcus);
  rows_done_ = box_.y.begin;

  const auto columns = static_cast<std::ptrdiff_t>(round_up(box_.x.size, Tile::kMcus));
  std::array<std::ptrdiff_t, 4> starts{kMargin};
  for (int i = 0; i < layout.component_count; ++i) {
    scalings_[i] = Scaling(layout.quantizers[i]);
    planes_[i].stride = columns * 8 * (i == 0 ? layout.across : 1) + kMargin;
    planes_[i].held_lines = source.rows_at_once() * 8 * (i == 0 ? layout.down : 1);
    starts[i + 1] = starts[i] + planes_[i].stride * planes_[i].held_lines;
  }
  auto* samples = reinterpret_cast<std::int16_t*>(
      buffer_.resize(starts[layout.component_count] * sizeof(std::int16_t)));
  for (int i = 0; i < layout.component_count; ++i) planes_[i].samples = samples + starts[i];
}

void Planes::advance_to(int first_row, int last_row) {
  if (last_row < rows_done_) return;
  source_->advance(last_row, first_row + source_->rows_at_once(), *this);
  for (; rows_done_ <= last_row; ++rows_done_) {
    if (layout_->across == 2) extend_chroma(rows_done_);
  }
}

void Planes::take(Tile& tile, int row, int column) {
  const Layout& layout = *layout_;
  std::array<BlockTarget, kMaxBlocks> targets;
  BlockTarget* target = targets.data();
  for (int y = 0; y < layout.down; ++y) {
    for (std::ptrdiff_t x = 0; x < layout.across; ++x) {
      *target++ = {scalings_.data(), planes_[0].row(8 * (row * layout.down + y)) + 8 * x,
                   planes_[0].stride, std::ptrdiff_t{8} * layout.across};
    }
  }
  for (int i = 1; i < layout.component_count; ++i) {
    *target++ = {&scalings_[i], planes_[i].row(8 * row), planes_[i].stride, 8};
  }
  require(transform_tile(tile, {targets.data(), target}, column, !source_->is_checked()));
}

void Planes::extend_chroma(int row) const {
  const int width = std::min((layout_->width + 1) / 2, 8 * box_.x.end()) - 8 * box_.x.begin;
  for (const Plane& plane : std::span(planes_).subspan(1)) {
    for (int y = 8 * row; y < 8 * row + 8; ++y) {
      std::int16_t* samples = plane.row(y);
      samples[-1] = samples[0];
      samples[width] = samples[width - 1];
    }
  }
}

}  // namespace stoker::codec::jpeg
