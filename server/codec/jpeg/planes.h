#pragma once

#include <array>
#include <cstdint>

#include "server/codec/jpeg/idct.h"

namespace stoker::codec::jpeg {

/// The samples of a box of MCUs, from top to bottom. Only a few rows of MCUs are held at a time. It
/// keeps its memory from image to image.
class Planes final : private TileSink {
 public:
  /// Layout and source must outlast the decoding.
  void begin(const Layout& layout, TileSource& source, const Box& mcus);
  /// It may begin further to the left than was asked for.
  const Box& box() const { return box_; }
  /// Makes two neighbouring rows of MCUs readable, or one, and gives up those above. Throws
  /// Unusual.
  void advance_to(int first_row, int last_row);
  /// Starts at the box's left edge; `y` counts the component's rows from the image's top.
  /// A chroma row repeats its sample past each end that is the image's.
  const std::int16_t* row(int component, int y) const { return planes_[component].row(y); }

 private:
  struct Plane {
    std::int16_t* samples = nullptr;
    std::ptrdiff_t stride = 0;
    /// A power of two.
    int held_lines = 0;

    std::int16_t* row(int y) const { return samples + (y & (held_lines - 1)) * stride; }
  };

  void take(Tile& tile, int row, int column) override;
  void extend_chroma(int row) const;

  const Layout* layout_ = nullptr;
  TileSource* source_ = nullptr;
  Box box_;
  int rows_done_ = 0;
  std::array<Scaling, 3> scalings_;
  Buffer buffer_;
  std::array<Plane, 3> planes_;
};

}  // namespace stoker::codec::jpeg
