#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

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

/// One channel is a byte per pixel. Three are four bytes, R G B and one without meaning. With
/// four, that is alpha.
struct Shape {
  int width = 0;
  int height = 0;
  int channels = 0;

  std::ptrdiff_t pixel_bytes() const { return channels == 1 ? 1 : 4; }
  std::ptrdiff_t row_bytes() const { return width * pixel_bytes(); }
  std::int64_t pixels() const { return std::int64_t{width} * height; }
  std::size_t size_bytes() const { return pixels() * pixel_bytes(); }
  Box whole() const { return {{0, width}, {0, height}}; }
  bool operator==(const Shape&) const = default;
};

/// Pixels that someone else owns, with a Buffer's slack behind the last row.
struct ImageView {
  const std::uint8_t* data = nullptr;
  std::ptrdiff_t stride_bytes = 0;
  Shape shape;

  const std::uint8_t* row(int y) const { return data + y * stride_bytes; }
  ImageView crop(const Box& box) const {
    return {row(box.y.begin) + box.x.begin * shape.pixel_bytes(),
            stride_bytes,
            {box.x.size, box.y.size, shape.channels}};
  }
};

inline ImageView packed_view(const std::uint8_t* data, const Shape& shape) {
  return {data, shape.row_bytes(), shape};
}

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

/// The result is packed.
inline void copy_whole(ImageReader& source, std::uint8_t* out) {
  constexpr int kStripRows = 16;
  const Shape shape = source.shape();
  source.select(shape.whole());
  for (int top = 0; top < shape.height; top += kStripRows) {
    const ImageView strip = source.next_rows(std::min(kStripRows, shape.height - top));
    for (int y = 0; y < strip.shape.height; ++y) {
      std::memcpy(out + (top + y) * shape.row_bytes(), strip.row(y), shape.row_bytes());
    }
  }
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
