#include "server/codec/jpeg/reader.h"

#include <algorithm>

#include "server/codec/jpeg/rows.h"
#include "server/image/color.h"

namespace stoker::codec::jpeg {
namespace {

/// Where chroma is halved, a pixel draws on its neighbour's too.
Span mcus_for(const Span& pixels, int image_size, int sampling) {
  const int margin = sampling - 1;
  const int first = std::max(pixels.begin - margin, 0) / (8 * sampling);
  const int last = (std::min(pixels.end() + margin, image_size) - 1) / (8 * sampling);
  return {first, last - first + 1};
}

}  // namespace

void Reader::open(Bytes file, int channels, SeekIndex index) {
  scan_.open(file, index);
  source_ = &scan_;
  layout_ = &scan_.frame();
  channels_ = channels;
}

void Reader::pack(Packer& packer) {
  const int rows = layout_->mcu_rows();
  packer.begin(*layout_);
  scan_.begin({{0, layout_->mcu_columns()}, {0, rows}});
  scan_.advance(rows - 1, rows, packer);
}

void Reader::open_packed(Bytes packed, int channels) {
  unpacker_.open(packed);
  source_ = &unpacker_;
  layout_ = &header_of(packed).layout;
  channels_ = channels;
}

void Reader::select(const Box& window) {
  window_ = window;
  planes_.begin(*layout_, *source_,
                {mcus_for(window.x, layout_->width, layout_->across),
                 mcus_for(window.y, layout_->height, layout_->down)});
  left_ = window.x.begin - planes_.box().x.begin * 8 * layout_->across;
  for (Buffer& row : chroma_) row.resize((window.x.size + 2) * sizeof(std::int16_t));
}

ImageView Reader::next_rows(int count) {
  const int planes = layout_->component_count;
  const PackedImage strip = PackedImage::in(pixels_, {window_.x.size, count, planes});
  for (int y = 0; y < count; ++y) {
    convert_row(window_.y.begin++, strip.row(0, y), strip.shape.plane_bytes());
  }
  ImageView rows = strip.view();
  if (planes > channels_) convert_to_gray(rows, strip.data);
  // A gray file's one plane serves for all three.
  if (planes < channels_) rows.plane_bytes = 0;
  rows.shape.channels = channels_;
  return rows;
}

void Reader::convert_row(int y, std::uint8_t* out, std::ptrdiff_t plane_bytes) {
  const Layout& layout = *layout_;
  const int near = layout.down == 1 ? y : y / 2;
  const int far = layout.down == 1
                      ? near
                      : std::clamp(near + (y % 2 == 0 ? -1 : 1), 0, (layout.height - 1) / 2);
  planes_.advance_to(std::min(near, far) / 8, std::max(near, far) / 8);
  const std::int16_t* luma = planes_.row(0, y) + left_;
  const int width = window_.x.size;
  if (layout.component_count == 1) return luma_to_gray(luma, width, out);
  const auto chroma = [&](int component) -> const std::int16_t* {
    if (layout.across == 1) return planes_.row(component, y) + left_;
    auto* own = reinterpret_cast<std::int16_t*>(chroma_[component - 1].data());
    upsample_row(planes_.row(component, near) + left_ / 2,
                 layout.down == 1 ? nullptr : planes_.row(component, far) + left_ / 2,
                 (left_ % 2 + width + 1) / 2, own);
    return own + left_ % 2;
  };
  ycbcr_to_rgb(luma, chroma(1), chroma(2), width, out, plane_bytes);
}

}  // namespace stoker::codec::jpeg
