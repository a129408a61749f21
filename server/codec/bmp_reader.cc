// The libraries that read BMP lack run lengths, or widen 5-bit colours otherwise than Pillow.

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "common/fail.h"
#include "server/codec/formats.h"
#include "server/image/color.h"

namespace stoker::codec {
namespace {

constexpr std::size_t kFileHeaderBytes = 14;
constexpr std::size_t kOs2HeaderBytes = 12;
enum Compression : std::uint8_t { kPlain, kRuns8, kRuns4, kBitFields };

Bytes part_of(Bytes file, std::size_t offset, std::size_t size) {
  if (offset > file.size() || size > file.size() - offset)
    throw SampleError("the BMP is truncated");
  return file.subspan(offset, size);
}

std::uint32_t little_endian(const std::uint8_t* bytes, std::size_t size) {
  std::uint32_t value = 0;
  for (std::size_t i = 0; i < size; ++i) value |= std::uint32_t{bytes[i]} << 8 * i;
  return value;
}

class Bitmap {
 public:
  Bitmap(Bytes file, Reading reading) : file_(file), pixels_offset_(number(10, 4)) {
    const std::size_t header_bytes = number(14, 4);
    const bool is_os2 = header_bytes == kOs2HeaderBytes;
    if (!is_os2 && (header_bytes < 40 || header_bytes > 124)) {
      fail<SampleError>("its BMP header of {} bytes is of no known kind", header_bytes);
    }
    const std::int64_t height = static_cast<std::int32_t>(is_os2 ? number(20, 2) : number(22, 4));
    is_top_down_ = height < 0;
    shape = checked_shape(number(18, is_os2 ? 2 : 4), std::abs(height));
    bits_ = number(is_os2 ? 24 : 28, 2);
    compression_ = is_os2 ? std::uint32_t{kPlain} : number(30, 4);
    const bool is_known =
        compression_ == kRuns8   ? bits_ == 8
        : compression_ == kRuns4 ? bits_ == 4
        : compression_ == kPlain && bits_ <= 8
            ? std::has_single_bit(bits_)
            : compression_ <= kBitFields && bits_ % 8 == 0 && bits_ / 16 != 0 && bits_ <= 32;
    if (!is_known) {
      fail<SampleError>("BMP of {} bits with compression {} is not read", bits_, compression_);
    }
    if (bits_ <= 8) {
      read_palette(kFileHeaderBytes + header_bytes, is_os2 ? 3 : 4, is_os2 ? 0 : number(46, 4),
                   reading);
    } else if (compression_ == kBitFields) {
      masks_ = {number(54, 4), number(58, 4), number(62, 4)};
      if (std::ranges::count(masks_, 0) > 0) throw SampleError("a colour of the BMP has no bits");
    } else if (bits_ == 16) {
      masks_ = {0x7c00, 0x3e0, 0x1f};
    }
  }

  void decode(Buffer& out) const {
    compression_ == kRuns8 || compression_ == kRuns4 ? decode_runs(out) : decode_rows(out);
  }

  Shape shape;

 private:
  std::uint32_t number(std::size_t offset, std::size_t size) const {
    return little_endian(part_of(file_, offset, size).data(), size);
  }

  void read_palette(std::size_t offset, std::size_t entry_bytes, std::size_t colors,
                    Reading reading) {
    if (colors == 0) colors = std::size_t{1} << bits_;
    // Some writers point at the palette in place of the pixels.
    if (pixels_offset_ == offset) pixels_offset_ += entry_bytes * colors;
    const Bytes entries = part_of(file_, offset, entry_bytes * colors);
    for (std::size_t i = 0; i < palette_.size(); ++i) {
      if (reading == Reading::kIndices) {
        palette_[i].fill(i);
      } else if (i < colors) {
        std::reverse_copy(&entries[i * entry_bytes], &entries[i * entry_bytes] + 3,
                          palette_[i].begin());
      }
    }
  }

  std::uint8_t* row_in(const Buffer& out, std::int64_t row) const {
    return out.data() +
           (is_top_down_ ? row : shape.height - 1 - row) * std::ptrdiff_t{4} * shape.width;
  }

  Color color_at(const std::uint8_t* row, std::size_t x) const {
    if (bits_ <= 8) return palette_[packed_sample(row, x, bits_)];
    const std::uint8_t* pixel = row + x * (bits_ / 8);
    if (masks_[0] == 0) return {pixel[2], pixel[1], pixel[0]};
    const std::uint32_t value = little_endian(pixel, bits_ / 8);
    Color color{};
    for (int i = 0; i < 3; ++i) color[i] = std::uint64_t{value & masks_[i]} * 255 / masks_[i];
    return color;
  }

  void decode_rows(Buffer& out) const {
    const std::size_t row_bits = std::size_t{bits_} * shape.width;
    const std::size_t stride_bytes = (row_bits + 31) / 32 * 4;
    const Bytes rows =
        part_of(file_, pixels_offset_, stride_bytes * (shape.height - 1) + (row_bits + 7) / 8);
    out.resize(rgba_bytes(shape));
    for (int y = 0; y < shape.height; ++y) {
      std::uint8_t* to = row_in(out, y);
      for (std::ptrdiff_t x = 0; x < shape.width; ++x) {
        std::memcpy(to + 4 * x, color_at(&rows[y * stride_bytes], x).data(), 4);
      }
    }
  }

  void decode_runs(Buffer& out) const {
    enum Escape : std::uint8_t { kEndOfRow, kEndOfImage, kJump };
    std::fill_n(reinterpret_cast<Color*>(out.resize(rgba_bytes(shape))), shape.pixels(),
                palette_[0]);
    std::size_t at = pixels_offset_;
    const auto take = [&](std::size_t size) {
      return part_of(file_, std::exchange(at, at + size), size).data();
    };
    std::int64_t x = 0;
    std::int64_t y = 0;
    const auto put = [&](const Color& color) {
      if (x < shape.width) std::memcpy(row_in(out, y) + 4 * x++, color.data(), 4);
    };
    while (y < shape.height - 1 || (y < shape.height && x < shape.width)) {
      const std::uint8_t* code = take(2);
      if (code[0] > 0) {
        for (unsigned i = 0; i < code[0]; ++i) put(color_at(code + 1, i % (8 / bits_)));
      } else if (code[1] == kEndOfRow) {
        x = 0;
        ++y;
      } else if (code[1] == kEndOfImage) {
        return;
      } else if (code[1] == kJump) {
        x += *take(1);
        y += *take(1);
      } else {
        const std::uint8_t* literal = take((std::size_t{code[1]} * bits_ + 15) / 16 * 2);
        for (unsigned i = 0; i < code[1]; ++i) put(color_at(literal, i));
      }
    }
  }

  Bytes file_;
  std::size_t pixels_offset_;
  bool is_top_down_ = false;
  std::uint32_t bits_ = 0;
  std::uint32_t compression_ = kPlain;
  std::array<Color, 256> palette_{};
  /// All 0 where each colour is a byte.
  std::array<std::uint32_t, 3> masks_{};
};

}  // namespace

Shape decode_bmp(Bytes file, Reading reading, Buffer& out) {
  const Bitmap bitmap(file, reading);
  bitmap.decode(out);
  return bitmap.shape;
}

}  // namespace stoker::codec
