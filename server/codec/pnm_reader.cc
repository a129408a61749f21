#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <vector>

#include "common/fail.h"
#include "server/codec/formats.h"
#include "server/image/color.h"

namespace stoker::codec {
namespace {

[[noreturn]] void fail_truncated() { throw SampleError("the PPM is truncated"); }

/// Decimal numbers between blanks and comments.
class Numbers {
 public:
  explicit Numbers(std::string_view text) : rest_(text) {}

  unsigned next(std::size_t max_digits = 10) {
    while (!rest_.empty() && (rest_[0] == '#' || std::isspace(bytes_of(rest_)[0]) != 0)) {
      rest_.remove_prefix(rest_[0] == '#' ? std::min(rest_.find_first_of("\r\n"), rest_.size())
                                          : 1);
    }
    if (rest_.empty()) fail_truncated();
    unsigned value = 0;
    const auto [end, error] =
        std::from_chars(rest_.data(), rest_.data() + std::min(max_digits, rest_.size()), value);
    if (error != std::errc()) throw SampleError("the PPM has text where a number belongs");
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  Bytes rest() const { return bytes_of(rest_); }

 private:
  std::string_view rest_;
};

/// The level for each stored value.
std::vector<int> scale_of(unsigned most, bool is_bitmap, bool is_gray, Reading reading) {
  if (is_bitmap) return {reading == Reading::kIndices ? 1 : 255, 0};
  // Pillow takes deep gray to 16 bits.
  const double top = reading == Reading::kIndices ? most : is_gray && most > 255 ? 65535 : 255;
  std::vector<int> levels(most + 1);
  for (unsigned value = 0; value <= most; ++value) {
    levels[value] = static_cast<int>(std::nearbyint(value / static_cast<double>(most) * top));
  }
  return levels;
}

}  // namespace

Shape decode_pnm(Bytes file, Reading reading, Buffer& out) {
  const int kind = file[1] - '1';
  const bool is_text = kind < 3;
  const bool is_bitmap = kind % 3 == 0;
  const int channels = kind % 3 == 2 ? 3 : 1;
  Numbers numbers(text_of(file.subspan(2)));
  const unsigned width = numbers.next();
  const Shape shape = checked_shape(width, numbers.next());
  const unsigned most = is_bitmap ? 1 : numbers.next();
  if (most < 1 || most > 65535) fail<SampleError>("the PPM's largest value is {}", most);

  const unsigned bits = is_bitmap ? 1 : most > 255 ? 16 : 8;
  if (bits == 16 && channels == 3 && reading == Reading::kIndices) fail_on_deep_colors();
  const std::size_t row_samples = std::size_t{width} * channels;
  const std::size_t row_bytes = is_text ? row_samples : (row_samples * bits + 7) / 8;
  // One blank ends the header.
  if (numbers.rest().size() < 1 + row_bytes * shape.height) fail_truncated();
  const std::uint8_t* row = numbers.rest().data() + 1;
  const std::vector<int> levels = scale_of(most, is_bitmap, channels == 1, reading);
  const auto level_at = [&](std::size_t i) {
    const unsigned value = is_text      ? numbers.next(is_bitmap ? 1 : 10)
                           : bits == 16 ? row[2 * i] << 8 | row[2 * i + 1]
                                        : packed_sample(row, i, bits);
    return levels[std::min(value, most)];
  };

  std::uint8_t* pixel = out.resize(rgba_bytes(shape));
  for (int y = 0; y < shape.height; ++y, row += row_bytes) {
    for (std::size_t i = 0; i < row_samples; pixel += 4) {
      put_deep_level(level_at(i++), bits == 16 ? reading : Reading::kColors, pixel);
      for (int channel = 1; channel < channels; ++channel) pixel[channel] = level_at(i++);
    }
  }
  return bits == 16 ? deep_shape(shape, reading) : shape;
}

}  // namespace stoker::codec
