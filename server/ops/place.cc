#include "server/ops/place.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/ops/place.cc"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::ops::HWY_NAMESPACE {
namespace {

#include "server/image/vector_ops-inl.h"

/// Takes elements in their order, and stores whole cache lines without reading them.
template <class Element>
class LineWriter {
 public:
  /// The most that can be added at once.
  static constexpr std::ptrdiff_t kMost = 256;

  explicit LineWriter(std::uint8_t* out)
      : skipped_(reinterpret_cast<std::uintptr_t>(out) % kLineBytes / sizeof(Element)),
        line_(reinterpret_cast<Element*>(out) - skipped_),
        filled_(skipped_) {}

  Element* room() { return buffer_ + filled_; }

  HWY_INLINE void add(std::ptrdiff_t count) {
    filled_ += count;
    if (filled_ < kLine) return;
    const std::ptrdiff_t whole = filled_ / kLine * kLine;
    std::ptrdiff_t at = 0;
    if (skipped_ > 0) {
      std::copy(buffer_ + skipped_, buffer_ + kLine, line_ + skipped_);
      skipped_ = 0;
      at = kLine;
    }
    const hn::ScalableTag<Element> d;
    for (; at < whole; at += hn::Lanes(d)) hn::Stream(hn::Load(d, buffer_ + at), d, line_ + at);
    filled_ -= whole;
    if (filled_ > 0) std::memcpy(buffer_, buffer_ + whole, kLineBytes);
    line_ += whole;
  }

  void add_zeros(std::ptrdiff_t count) {
    for (; count > 0; count -= kMost) {
      std::fill_n(room(), std::min(count, kMost), 0);
      add(std::min(count, kMost));
    }
  }

  void flush() { std::copy(buffer_ + skipped_, buffer_ + filled_, line_ + skipped_); }

 private:
  static constexpr std::ptrdiff_t kLineBytes = 64;
  static constexpr std::ptrdiff_t kLine = kLineBytes / sizeof(Element);

  alignas(kLineBytes) Element buffer_[kMost + 2 * kLine] = {};
  /// So many of the first line's lie before the output.
  std::ptrdiff_t skipped_;
  Element* line_;
  std::ptrdiff_t filled_;
};

/// From kChannels planes, interleaved.
template <int kChannels, class Element>
void look_up_run(const std::uint8_t* levels, std::ptrdiff_t plane_bytes, std::ptrdiff_t pixels,
                 const Element* table, LineWriter<Element>& writer) {
  constexpr std::ptrdiff_t kAtOnce = kChannels == 1 ? 128 : 64;
  for (; pixels > 0; pixels -= kAtOnce, levels += kAtOnce) {
    const std::ptrdiff_t count = std::min(pixels, kAtOnce);
    Element* HWY_RESTRICT out = writer.room();
    STOKER_UNROLL
    for (std::ptrdiff_t x = 0; x < count; ++x) {
      STOKER_UNROLL
      for (int channel = 0; channel < kChannels; ++channel) {
        out[x * kChannels + channel] = table[256 * channel + levels[channel * plane_bytes + x]];
      }
    }
    writer.add(count * kChannels);
  }
}

template <class Element>
void place_elements(const ImageView& image, const void* table, const Frame& frame,
                    std::uint8_t* out) {
  const auto [width, height, channels] = image.shape;
  const std::ptrdiff_t together = frame.channels_last ? channels : 1;
  const auto run = together == 1   ? look_up_run<1, Element>
                   : together == 3 ? look_up_run<3, Element>
                                   : look_up_run<4, Element>;
  const int rows_at_once = width == frame.shape.width ? height : 1;
  const std::ptrdiff_t row_elements = together * frame.shape.width;
  LineWriter<Element> writer(out);
  for (int plane = 0; plane < channels / together; ++plane) {
    writer.add_zeros(frame.top * row_elements);
    for (int y = 0; y < height; y += rows_at_once) {
      writer.add_zeros(frame.left * together);
      run(image.row(plane, y), image.plane_bytes, std::ptrdiff_t{width} * rows_at_once,
          static_cast<const Element*>(table) + std::ptrdiff_t{256} * plane, writer);
      writer.add_zeros((frame.shape.width - frame.left - width) * together);
    }
    writer.add_zeros((frame.shape.height - frame.top - height) * row_elements);
  }
  writer.flush();
}

}  // namespace

void place(const ImageView& image, const void* table, const Frame& frame, std::uint8_t* out) {
  if (frame.element_bytes == 1) place_elements<std::uint8_t>(image, table, frame, out);
  if (frame.element_bytes == 2) place_elements<std::uint16_t>(image, table, frame, out);
  if (frame.element_bytes == 4) place_elements<std::uint32_t>(image, table, frame, out);
  if (frame.element_bytes == 8) place_elements<std::uint64_t>(image, table, frame, out);
  hwy::FlushStream();
}

}  // namespace stoker::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::ops {

HWY_EXPORT(place);

void place_image(const ImageView& image, const void* table, const Frame& frame, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(place)(image, table, frame, out);
}

}  // namespace stoker::ops
#endif
