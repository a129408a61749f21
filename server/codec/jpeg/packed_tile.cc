#include "server/codec/jpeg/packed_tile.h"

#include <bit>
#include <cstring>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/codec/jpeg/packed_tile.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::codec::jpeg::HWY_NAMESPACE {
namespace {

#include "server/image/vector_ops-inl.h"

constexpr hn::Full128<std::uint8_t> kBlock;
constexpr hn::Full64<std::uint8_t> kEight;
constexpr hn::ScalableTag<std::int8_t> kSigned;
constexpr hn::Rebind<std::int8_t, decltype(kShorts)> kNarrow;
constexpr std::ptrdiff_t kShortLanes = hn::MaxLanes(kShorts);

/// Eight bytes for each mask, and eight more so that any can be loaded as a block.
using Shuffles = std::array<std::uint8_t, std::size_t{8} * 257>;

constexpr Shuffles shuffles_for(bool expands) {
  Shuffles shuffles{};
  shuffles.fill(0x80);
  for (int mask = 0; mask < 256; ++mask) {
    for (int place = 0, count = 0; place < 8; ++place) {
      if ((mask >> place & 1) == 0) continue;
      shuffles[8 * mask + (expands ? place : count)] = expands ? count : place;
      ++count;
    }
  }
  return shuffles;
}

alignas(64) constexpr Shuffles kExpand = shuffles_for(true);
alignas(64) constexpr Shuffles kCompress = shuffles_for(false);

HWY_INLINE void shuffle_eight(const std::uint8_t* in, const Shuffles& shuffles, std::size_t mask,
                              std::uint8_t* out) {
  const auto moved =
      hn::TableLookupBytesOr0(hn::LoadU(kBlock, in), hn::LoadU(kBlock, &shuffles[8 * mask]));
  hn::StoreU(hn::LowerHalf(kEight, moved), kEight, out);
}

/// Both take masks four at a time, and return the end of the compressed bytes.
HWY_INLINE const std::uint8_t* expand(const std::uint8_t* masks, std::ptrdiff_t count,
                                      const std::uint8_t* in, std::uint8_t* out) {
  for (std::ptrdiff_t first = 0; first < count; first += 4) {
    STOKER_UNROLL
    for (std::ptrdiff_t i = 0; i < 4; ++i) {
      const std::size_t mask = masks[first + i];
      shuffle_eight(in, kExpand, mask, out + 8 * (first + i));
      in += std::popcount(mask);
    }
  }
  return in;
}

HWY_INLINE std::uint8_t* compress(const std::uint8_t* masks, std::ptrdiff_t count,
                                  const std::uint8_t* in, std::uint8_t* out) {
  for (std::ptrdiff_t first = 0; first < count; first += 4) {
    STOKER_UNROLL
    for (std::ptrdiff_t i = 0; i < 4; ++i) {
      const std::size_t mask = masks[first + i];
      shuffle_eight(in + 8 * (first + i), kCompress, mask, out);
      out += std::popcount(mask);
    }
  }
  return out;
}

/// Each array has room for vectors that overrun it.
struct alignas(64) Scratch {
  static constexpr std::ptrdiff_t kMost = Tile::kSize + 4 * kMaxVectorBytes;

  std::uint8_t dense[kMost];
  std::uint8_t values[kMost];
  std::uint8_t masks[kMost / 8];
  std::uint8_t escapes[kMost / 8];
};

/// Makes the values from `count` on small and not zero, as far as masks are taken.
HWY_INLINE void pad(std::uint8_t* values, std::ptrdiff_t count) {
  std::memset(values + count, 1, kMaxVectorBytes);
}

template <class Number>
HWY_INLINE void put(std::uint8_t*& out, Number number) {
  const auto bits = static_cast<std::int16_t>(number);
  std::memcpy(std::exchange(out, out + sizeof bits), &bits, sizeof bits);
}

HWY_INLINE std::int16_t get(const std::uint8_t*& in) {
  std::int16_t number = 0;
  std::memcpy(&number, std::exchange(in, in + sizeof number), sizeof number);
  return number;
}

/// Leaves out those that are too large, and tells whether there are any.
HWY_INLINE bool narrow(const Tile& tile, std::ptrdiff_t count, std::uint8_t* out) {
  Shorts large = hn::Zero(kShorts);
  for (std::ptrdiff_t i = 0; i < count; i += kShortLanes) {
    const Shorts values = hn::Load(kShorts, &tile.values[i]);
    const auto is_large = hn::Abs(values) > shorts_of(127);
    large |= hn::VecFromMask(kShorts, is_large);
    hn::Store(hn::DemoteTo(kNarrow, hn::IfThenZeroElse(is_large, values)), kNarrow,
              reinterpret_cast<std::int8_t*>(out) + i);
  }
  return !hn::AllTrue(kShorts, large == hn::Zero(kShorts));
}

HWY_INLINE std::uint8_t* put_large(const Tile& tile, std::ptrdiff_t count, std::uint8_t* out) {
  for (std::ptrdiff_t i = 0; i < count; i += kShortLanes) {
    std::uint64_t bits = 0;
    hn::StoreMaskBits(kShorts, hn::Abs(hn::Load(kShorts, &tile.values[i])) > shorts_of(127),
                      reinterpret_cast<std::uint8_t*>(&bits));
    for (; bits != 0; bits &= bits - 1) {
      put(out, i + std::countr_zero(bits));
      put(out, tile.values[i + std::countr_zero(bits)]);
    }
  }
  return out;
}

HWY_INLINE void mask_nonzero(const std::uint8_t* bytes, std::ptrdiff_t count, std::uint8_t* masks) {
  for (std::ptrdiff_t i = 0; i < count; i += kVectorBytes) {
    hn::StoreMaskBits(kLevels, hn::Load(kLevels, bytes + i) != hn::Zero(kLevels), masks + i / 8);
  }
}

}  // namespace

std::size_t pack(Tile& tile, int blocks, std::uint8_t* const start) {
  const std::ptrdiff_t size = blocks * Tile::kBlock;
  std::uint8_t* out = start + 4;
  for (int block = 0; block < blocks; ++block) {
    for (int mcu = Tile::kMcus - 1; mcu > 0; --mcu) {
      tile.dc(block, mcu) =
          static_cast<std::int16_t>(tile.dc(block, mcu) - tile.dc(block, mcu - 1));
    }
    put(out, std::exchange(tile.dc(block, 0), 0));
  }
  Scratch scratch;
  const bool has_large = narrow(tile, size, scratch.dense);
  mask_nonzero(scratch.dense, size, scratch.masks);
  const std::ptrdiff_t count =
      compress(scratch.masks, size / 8, scratch.dense, scratch.values) - scratch.values;
  pad(scratch.values, count);
  mask_nonzero(scratch.masks, size / 8, out);
  out = compress(out, size / 64, scratch.masks, out + size / 64);

  const Levels nibble = hn::Set(kLevels, 15);
  const auto is_outside = [&](std::ptrdiff_t i) HWY_ATTR {
    const Levels raised = hn::LoadU(kLevels, scratch.values + i) + hn::Set(kLevels, 8);
    return hn::AndNot(nibble, raised) != hn::Zero(kLevels);
  };
  const auto nibbles_at = [&](std::ptrdiff_t i) HWY_ATTR {
    return hn::IfThenZeroElse(is_outside(i), hn::LoadU(kLevels, scratch.values + i) & nibble);
  };
  const std::ptrdiff_t half = (count + 1) / 2;
  for (std::ptrdiff_t i = 0; i < half; i += kVectorBytes) {
    hn::StoreU(nibbles_at(i) | hn::ShiftLeft<4>(nibbles_at(half + i)), kLevels, out + i);
  }
  for (std::ptrdiff_t i = 0; i < count + 32; i += kVectorBytes) {
    hn::StoreMaskBits(kLevels, is_outside(i), scratch.escapes + i / 8);
  }
  out = compress(scratch.escapes, (count + 7) / 8, scratch.values, out + half);

  std::uint8_t* const end = has_large ? put_large(tile, size, out) : out;
  std::uint8_t* head = start;
  put(head, count);
  put(head, (end - out) / 4);
  return end - start;
}

std::size_t unpack(const std::uint8_t* const start, int blocks, Tile& tile) {
  const std::ptrdiff_t size = blocks * Tile::kBlock;
  const std::uint8_t* head = start;
  const std::ptrdiff_t count = get(head);
  const int large_count = get(head);
  const std::uint8_t* in = head + std::ptrdiff_t{2} * blocks;
  Scratch scratch;
  in = expand(in, size / 64, in + size / 64, scratch.masks);

  alignas(16) static constexpr std::int8_t kNibbles[16] = {0,  1,  2,  3,  4,  5,  6,  7,
                                                           -8, -7, -6, -5, -4, -3, -2, -1};
  const Levels meanings = hn::BitCast(kLevels, hn::LoadDup128(kSigned, kNibbles));
  const std::ptrdiff_t half = (count + 1) / 2;
  for (std::ptrdiff_t i = 0; i < half; i += kVectorBytes) {
    const Levels low = hn::LoadU(kLevels, in + i) & hn::Set(kLevels, 15);
    hn::Store(hn::TableLookupBytes(meanings, low), kLevels, scratch.values + i);
  }
  for (std::ptrdiff_t i = 0; i < half; i += kVectorBytes) {
    const Levels high = hn::ShiftRight<4>(hn::LoadU(kLevels, in + i));
    hn::StoreU(hn::TableLookupBytes(meanings, high), kLevels, scratch.values + half + i);
  }
  pad(scratch.values, count);
  for (std::ptrdiff_t i = 0; i < count + 32; i += kVectorBytes) {
    hn::StoreMaskBits(kLevels, hn::Load(kLevels, scratch.values + i) == hn::Zero(kLevels),
                      scratch.escapes + i / 8);
  }
  in = expand(scratch.escapes, (count + 7) / 8, in + half, scratch.dense);
  for (std::ptrdiff_t i = 0; i < count; i += kVectorBytes) {
    hn::Store(hn::Load(kLevels, scratch.values + i) | hn::Load(kLevels, scratch.dense + i), kLevels,
              scratch.values + i);
  }

  expand(scratch.masks, size / 8, scratch.values, scratch.dense);
  for (std::ptrdiff_t i = 0; i < size; i += kShortLanes) {
    const auto narrow = hn::Load(kNarrow, reinterpret_cast<const std::int8_t*>(scratch.dense) + i);
    hn::Store(hn::PromoteTo(kShorts, narrow), kShorts, &tile.values[i]);
  }
  for (int i = 0; i < large_count; ++i) {
    const int place = get(in);
    tile.values[place] = get(in);
  }
  for (int block = 0; block < blocks; ++block) {
    std::int16_t dc = get(head);
    for (int mcu = 0; mcu < Tile::kMcus; ++mcu) {
      tile.dc(block, mcu) = dc = static_cast<std::int16_t>(dc + tile.dc(block, mcu));
    }
  }
  return in - start;
}

}  // namespace stoker::codec::jpeg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::codec::jpeg {

HWY_EXPORT(pack);
HWY_EXPORT(unpack);

std::size_t pack_tile(Tile& tile, int blocks, std::uint8_t* out) {
  return HWY_DYNAMIC_DISPATCH(pack)(tile, blocks, out);
}

std::size_t unpack_tile(const std::uint8_t* in, int blocks, Tile& tile) {
  return HWY_DYNAMIC_DISPATCH(unpack)(in, blocks, tile);
}

}  // namespace stoker::codec::jpeg
#endif
