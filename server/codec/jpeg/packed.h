#pragma once
// A JPEG's coefficients without Huffman codes, in a form that byte shuffles unpack. It is lossless,
// and lives only in memory. After the header come an offset for each tile, row by row, and then the
// tiles in any order, as packed_tile.h has them.

#include "server/codec/jpeg/idct.h"

namespace stoker::codec::jpeg {

struct PackedHeader {
  Layout layout;
  /// The file's EXIF tag.
  int orientation = 1;
};

/// Takes each tile of an image once. It keeps its memory from image to image.
class Packer final : public TileSink {
 public:
  void begin(const Layout& layout);
  /// Throws Unusual unless is_in_range(), or if the result gets too large for its offsets.
  void take(Tile& tile, int row, int column) override;
  /// Holds until the next begin(), and has a Buffer's slack.
  Bytes finish(int orientation);
  /// Frees its memory if that is scarce.
  void trim() { buffer_.trim(); }

 private:
  void reserve(std::size_t size_bytes);

  Layout layout_;
  std::array<Scaling, 3> scalings_;
  std::array<BlockTarget, kMaxBlocks> targets_;
  Buffer buffer_;
  std::size_t capacity_bytes_ = 0;
  std::size_t size_bytes_ = 0;
};

/// All these take what a Packer has made, aligned to four bytes and with a Buffer's slack.
inline const PackedHeader& header_of(Bytes packed) {
  return *reinterpret_cast<const PackedHeader*>(packed.data());
}

class Unpacker final : public TileSource {
 public:
  void open(Bytes packed) { packed_ = packed; }

  Box begin(const Box& mcus) override;
  void advance(int last_row, int end_row, TileSink& sink) override;
  int rows_at_once() const override { return 2; }
  bool is_checked() const override { return true; }

 private:
  Bytes packed_;
  /// The rows of MCUs that are still to be unpacked.
  Box box_;
  Tile tile_{};
};

}  // namespace stoker::codec::jpeg
