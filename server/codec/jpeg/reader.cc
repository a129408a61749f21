#include "server/codec/jpeg/reader.h"

#include <algorithm>
#include <cstring>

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
  frame_ = read_frame(file);
  channels_ = channels;
  stream_.assign(frame_);
  automaton_.prepare(frame_, index.empty());
  index_ = index.empty() ? indexer_.index(frame_, stream_, automaton_) : index;
}

void Reader::select(const Box& window) {
  window_ = window;
  const Box mcus{mcus_for(window.x, frame_.width, frame_.across),
                 mcus_for(window.y, frame_.height, frame_.down)};
  left_ = window.x.begin - mcus.x.begin * 8 * frame_.across;
  planes_.begin({&frame_, &stream_, &automaton_, index_}, mcus);
  const std::size_t row_bytes = (window.x.size + 2) * sizeof(std::int16_t);
  for (Buffer& row : chroma_) std::memset(row.resize(row_bytes), 0, row_bytes);
}

ImageView Reader::next_rows(int count) {
  const Shape strip{window_.x.size, count, frame_.component_count == 1 ? channels_ : 3};
  std::uint8_t* pixels = pixels_.resize(strip.size_bytes());
  for (int row = 0; row < count; ++row) {
    convert_row(window_.y.begin++, pixels + row * strip.row_bytes());
  }
  if (strip.channels != channels_) rgbx_to_gray(pixels, strip.pixels());
  return packed_view(pixels, {strip.width, count, channels_});
}

void Reader::convert_row(int y, std::uint8_t* out) {
  const int near = y / frame_.down;
  const int far = frame_.down == 1
                      ? near
                      : std::clamp(near + (y % 2 == 0 ? -1 : 1), 0, (frame_.height - 1) / 2);
  planes_.advance_to(std::min(near, far) / 8, std::max(near, far) / 8);
  const std::int16_t* luma = planes_.row(0, y) + left_;
  const int width = window_.x.size;
  if (frame_.component_count == 1 && channels_ == 1) {
    luma_to_gray(luma, width, out);
    return;
  }
  const auto chroma = [&](int component) -> const std::int16_t* {
    auto* own = reinterpret_cast<std::int16_t*>(chroma_[component - 1].data());
    // For a gray file, that row stays zero.
    if (frame_.component_count == 1) return own;
    if (frame_.across == 1) return planes_.row(component, y) + left_;
    upsample_row(planes_.row(component, near) + left_ / 2,
                 frame_.down == 1 ? nullptr : planes_.row(component, far) + left_ / 2,
                 (left_ % 2 + width + 1) / 2, own);
    return own + left_ % 2;
  };
  ycbcr_to_rgbx(luma, chroma(1), chroma(2), width, out);
}

}  // namespace stoker::codec::jpeg
