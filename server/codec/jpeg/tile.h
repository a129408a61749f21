#pragma once

#include <array>
#include <cstdint>

#include "server/codec/jpeg/frame.h"

namespace stoker::codec::jpeg {

/// Coefficients of a few neighbouring MCUs, as [block of the MCU][row][MCU][column]. So one vector
/// holds the same row of several blocks, which share their quantizers.
struct alignas(64) Tile {
  static constexpr int kMcus = 4;
  static constexpr std::ptrdiff_t kRow = std::ptrdiff_t{8} * kMcus;
  static constexpr std::ptrdiff_t kBlock = 8 * kRow;
  static constexpr std::ptrdiff_t kSize = kMaxBlocks * kBlock;

  std::int16_t& dc(int block, std::ptrdiff_t mcu) { return values[block * kBlock + 8 * mcu]; }

  std::array<std::int16_t, kSize> values;
};

class TileSink {
 public:
  virtual ~TileSink() = default;
  /// `column` is that of the tile's first MCU, within the box. It may change the tile, and throw
  /// Unusual.
  virtual void take(Tile& tile, int row, int column) = 0;
};

/// Yields the coefficients of a box of MCUs from top to bottom.
class TileSource {
 public:
  virtual ~TileSource() = default;

  /// Returns the box that it will yield, which may begin further to the left.
  virtual Box begin(const Box& mcus) = 0;
  /// Completes the rows up to `last_row`, and may begin others before `end_row`. Throws Unusual.
  virtual void advance(int last_row, int end_row, TileSink& sink) = 0;
  /// How far apart those two should be: a power of two, and at least 2.
  virtual int rows_at_once() const = 0;
  /// Whether its coefficients are known to pass is_in_range().
  virtual bool is_checked() const = 0;
};

}  // namespace stoker::codec::jpeg
