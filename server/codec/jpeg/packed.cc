#include "server/codec/jpeg/packed.h"

#include <algorithm>

#include "server/codec/jpeg/packed_tile.h"

namespace stoker::codec::jpeg {
namespace {

constexpr std::size_t kMaxPackedBytes = std::size_t{1} << 30;

/// Where the tile's offset is stored in the packed form.
std::size_t place_of(const Layout& layout, int row, int column) {
  const std::size_t tiles_across = (layout.mcu_columns() + Tile::kMcus - 1) / Tile::kMcus;
  return sizeof(PackedHeader) + (row * tiles_across + column / Tile::kMcus) * sizeof(std::uint32_t);
}

}  // namespace

void Packer::begin(const Layout& layout) {
  layout_ = layout;
  for (int i = 0; i < layout.component_count; ++i) scalings_[i] = Scaling(layout.quantizers[i]);
  for (int block = 0; block < layout.blocks(); ++block) {
    targets_[block].scaling = &scalings_[layout.component_of(block)];
  }
  size_bytes_ = place_of(layout, layout.mcu_rows(), 0);
  // Enough for most photographs.
  constexpr std::size_t kUsualBlockBytes = 32;
  capacity_bytes_ = size_bytes_ + kUsualBlockBytes * layout.mcus() * layout.blocks();
  buffer_.resize(capacity_bytes_);
}

void Packer::reserve(std::size_t size_bytes) {
  if (size_bytes <= capacity_bytes_) return;
  require(size_bytes <= kMaxPackedBytes);
  Buffer larger;
  std::copy_n(buffer_.data(), size_bytes_, larger.resize(2 * size_bytes));
  buffer_ = std::move(larger);
  capacity_bytes_ = 2 * size_bytes;
}

void Packer::take(Tile& tile, int row, int column) {
  require(is_in_range(tile, std::span(targets_).first(layout_.blocks())));
  reserve(size_bytes_ + kMaxPackedTileBytes);
  *reinterpret_cast<std::uint32_t*>(buffer_.data() + place_of(layout_, row, column)) = size_bytes_;
  size_bytes_ += pack_tile(tile, layout_.blocks(), buffer_.data() + size_bytes_);
}

Bytes Packer::finish(int orientation) {
  new (buffer_.data()) PackedHeader{layout_, orientation};
  return {buffer_.data(), size_bytes_};
}

Box Unpacker::begin(const Box& mcus) {
  const int skipped = mcus.x.begin % Tile::kMcus;
  return box_ = {{mcus.x.begin - skipped, mcus.x.size + skipped}, mcus.y};
}

void Unpacker::advance(int last_row, int /*end_row*/, TileSink& sink) {
  constexpr std::size_t kLineBytes = 64;
  const Layout& layout = header_of(packed_).layout;
  const auto offsets_of = [&](int row) {
    return reinterpret_cast<const std::uint32_t*>(&packed_[place_of(layout, row, box_.x.begin)]);
  };
  for (; box_.y.begin <= last_row; box_.y = {box_.y.begin + 1, box_.y.size - 1}) {
    const int row = box_.y.begin;
    const std::uint32_t* offset = offsets_of(row);
    const std::uint32_t* below = offsets_of(std::min(row + 1, box_.y.end() - 1));
    for (int column = 0; column < box_.x.size; column += Tile::kMcus, ++offset, ++below) {
      const std::size_t size_bytes = unpack_tile(&packed_[*offset], layout.blocks(), tile_);
      // The CPU's prefetcher misses the tile below, which is likely as large as this one.
      for (std::size_t at = 0; at < size_bytes + kLineBytes; at += kLineBytes) {
        __builtin_prefetch(&packed_[std::min(*below + at, packed_.size() - 1)]);
      }
      sink.take(tile_, row, column);
    }
  }
}

}  // namespace stoker::codec::jpeg
