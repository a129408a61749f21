#pragma once
// One tile of the packed form. Most coefficients are zero, and most others small. So a run of bytes
// is kept as a mask byte for each eight, and then only those that the masks name. In order:
//
//   2 bytes             how many coefficients the masks name
//   2 bytes             how many are too large for a byte
//   2 for each block    the DC value of the tile's first MCU; the others' are differences
//   4 for each block    masks of the masks
//   the masks that are not zero
//   a nibble for each coefficient: the first half of them low, and the second half high
//   a byte for each nibble that is 0, which stands for a value outside -8 to 7
//   4 for each large coefficient: its place and its value

#include "server/codec/jpeg/tile.h"

namespace stoker::codec::jpeg {

inline constexpr std::size_t kMaxPackedTileBytes = 5 * Tile::kSize;

/// Both give the packed size, and overrun it by up to a vector. Packing spoils the tile.
std::size_t pack_tile(Tile& tile, int blocks, std::uint8_t* out);
std::size_t unpack_tile(const std::uint8_t* in, int blocks, Tile& tile);

}  // namespace stoker::codec::jpeg
