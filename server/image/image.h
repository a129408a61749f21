#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "server/image/buffer.h"

namespace stoker::inline image {

using Bytes = std::span<const std::uint8_t>;

inline Bytes bytes_of(std::string_view text) {
  return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

inline std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

using Color = std::array<std::uint8_t, 4>;

/// Where Pillow, too, takes a file for a decompression bomb.
inline constexpr std::int64_t kMaxPixels = 178'956'970;

inline constexpr std::ptrdiff_t kMaxVectorBytes = 64;

struct Span {
  int begin = 0;
  int size = 0;

  int end() const { return begin + size; }
  bool operator==(const Span&) const = default;
};

struct Box {
  Span x;
  Span y;
};

/// The channels are gray, or red, green and blue, or those and alpha. Each is a plane of bytes.
struct Shape {
  int width = 0;
  int height = 0;
  int channels = 0;

  std::int64_t pixels() const { return std::int64_t{width} * height; }
  /// Of a packed plane. Its last row, too, may be overrun by a vector.
  std::ptrdiff_t plane_bytes() const { return (pixels() / kMaxVectorBytes + 2) * kMaxVectorBytes; }
  std::size_t size_bytes() const { return channels * plane_bytes(); }
  Box whole() const { return {{0, width}, {0, height}}; }
  bool operator==(const Shape&) const = default;
};

/// Pixels that someone else owns, with a Buffer's slack behind the last row.
struct ImageView {
  const std::uint8_t* data = nullptr;
  std::ptrdiff_t stride_bytes = 0;
  /// From one channel to the next.
  std::ptrdiff_t plane_bytes = 0;
  Shape shape;

  const std::uint8_t* plane(int channel) const { return data + channel * plane_bytes; }
  const std::uint8_t* row(int channel, int y) const { return plane(channel) + y * stride_bytes; }
  ImageView crop(const Box& box) const {
    return {row(0, box.y.begin) + box.x.begin,
            stride_bytes,
            plane_bytes,
            {box.x.size, box.y.size, shape.channels}};
  }
};

/// Pixels to be written, with nothing between a plane's rows.
struct PackedImage {
  /// Within the buffer, whose contents do not survive.
  static PackedImage in(Buffer& buffer, const Shape& shape) {
    return {buffer.resize(shape.size_bytes()), shape};
  }

  std::uint8_t* data = nullptr;
  Shape shape;

  std::uint8_t* plane(int channel) const { return data + channel * shape.plane_bytes(); }
  std::uint8_t* row(int channel, int y) const {
    return plane(channel) + std::ptrdiff_t{y} * shape.width;
  }
  ImageView view() const { return {data, shape.width, shape.plane_bytes(), shape}; }
};

/// Yields a window of one image from top to bottom, so that a large one is never held whole.
/// Damage throws SampleError with the cause but no path; the reader is then spent.
class ImageReader {
 public:
  virtual ~ImageReader() = default;

  virtual Shape shape() const = 0;
  /// Call once, first, with a box that is inside the image and not empty.
  virtual void select(const Box& window) = 0;
  /// The view holds until the next call.
  virtual ImageView next_rows(int count) = 0;
  /// After the window's last row: walks to the file's end, to find damage outside the window.
  virtual void check_rest() {}
};

/// The result lies in the buffer.
inline ImageView copy_whole(ImageReader& source, Buffer& buffer) {
  constexpr int kStripRows = 16;
  const PackedImage out = PackedImage::in(buffer, source.shape());
  const auto [width, height, channels] = out.shape;
  source.select(out.shape.whole());
  for (int top = 0; top < height; top += kStripRows) {
    const ImageView strip = source.next_rows(std::min(kStripRows, height - top));
    for (int channel = 0; channel < channels; ++channel) {
      for (int y = 0; y < strip.shape.height; ++y) {
        std::memcpy(out.row(channel, top + y), strip.row(channel, y), width);
      }
    }
  }
  return out.view();
}

class MemoryReader : public ImageReader {
 public:
  explicit MemoryReader(const ImageView& image) : image_(image) {}

  Shape shape() const override { return image_.shape; }
  void select(const Box& window) override { window_ = window; }
  ImageView next_rows(int count) override {
    window_.y.begin += count;
    return image_.crop({window_.x, {window_.y.begin - count, count}});
  }

 private:
  ImageView image_;
  Box window_;
};

}  // namespace stoker::inline image
