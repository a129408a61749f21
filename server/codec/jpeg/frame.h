#pragma once

// The JPEG files that Stoker decodes itself: 8 bits, Huffman coded in one scan, gray or YCbCr at
// 4:4:4, 4:2:2 or 4:2:0, and flawless. Any verdict on another file is left to libjpeg-turbo.

#include <array>
#include <cstdint>
#include <exception>
#include <vector>

#include "server/image/buffer.h"
#include "server/image/image.h"

namespace stoker::codec::jpeg {

/// The file is not one of those, or the index is not its own.
class Unusual : public std::exception {};

inline void require(bool is_usual) {
  if (!is_usual) [[unlikely]] {
    throw Unusual();
  }
}

inline constexpr int kMaxBlocks = 6;
/// Below that, libjpeg upsamples in another way.
inline constexpr int kMinWidth = 5;

/// Where each coefficient of the file's order lies in its block, as 8 * row + column.
inline constexpr std::array<std::uint8_t, 64> kZigzag = [] {
  std::array<std::uint8_t, 64> places{};
  int count = 0;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int step = 0; step <= diagonal; ++step) {
      const int row = diagonal % 2 == 1 ? step : diagonal - step;
      if (row < 8 && diagonal - row < 8) places[count++] = 8 * row + diagonal - row;
    }
  }
  return places;
}();

/// By place in the block.
using Quantizers = std::array<std::uint16_t, 64>;

/// What it takes to turn coefficients into pixels. An MCU is the unit of coding: `across` x `down`
/// blocks of luma, and one of each chroma.
struct Layout {
  int width = 0;
  int height = 0;
  int across = 1;
  int down = 1;
  int component_count = 0;
  std::array<Quantizers, 3> quantizers{};

  int mcu_columns() const { return (width + 8 * across - 1) / (8 * across); }
  int mcu_rows() const { return (height + 8 * down - 1) / (8 * down); }
  int mcus() const { return mcu_columns() * mcu_rows(); }
  int luma_blocks() const { return across * down; }
  int blocks() const { return luma_blocks() + component_count - 1; }
  int component_of(int block) const {
    return block < luma_blocks() ? 0 : block - luma_blocks() + 1;
  }
};

/// As in the file: how many codes there are of each of 16 lengths, and then their symbols.
struct Codes {
  Bytes dc;
  Bytes ac;
};

struct Frame : Layout {
  /// By component.
  std::array<Codes, 3> codes;
  /// In MCUs. Without restart markers, all of them.
  int restart_interval = 0;
  /// From the first coded byte to the file's end.
  Bytes rest;
};

/// Throws Unusual. The result points into the file.
Frame read_frame(Bytes file);

/// The coded bits without stuffing and markers. A tile that starts within them can be read to its
/// end unchecked.
class Bitstream {
 public:
  /// Throws Unusual.
  void assign(const Frame& frame);

  const std::uint8_t* data() const { return buffer_.data(); }
  /// In bits: where each restart interval ends, and the next begins.
  const std::vector<std::uint32_t>& interval_ends() const { return interval_ends_; }
  std::uint32_t size_bits() const { return interval_ends_.back(); }

 private:
  Buffer buffer_;
  std::vector<std::uint32_t> interval_ends_;
};

}  // namespace stoker::codec::jpeg
