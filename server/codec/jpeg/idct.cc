// libjpeg rounds only at the end of each pass, so its butterflies multiply out into one integer
// matrix. That is applied here as sums of pairs, to a block in each 128 bits of a vector.

#include "server/codec/jpeg/idct.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/codec/jpeg/idct.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::codec::jpeg::HWY_NAMESPACE {
namespace {

#include "server/image/vector_ops-inl.h"

constexpr std::ptrdiff_t kShortLanes = hn::MaxLanes(kShorts);

HWY_INLINE Ints weigh(Shorts pairs, int first, int second) {
  return dot_pairs(kInts, pairs, hn::BitCast(kShorts, hn::Set(kInts, weight_pair(first, second))));
}

/// Takes lines (0, 4), (2, 6), (1, 3) and (5, 7), interleaved.
template <int kShift>
HWY_INLINE void transform_half(const Shorts (&pairs)[4], Ints (&out)[8]) {
  const Ints half = hn::Set(kInts, 1 << (kShift - 1));
  const Ints sum = weigh(pairs[0], 8192, 8192) + half;
  const Ints difference = weigh(pairs[0], 8192, -8192) + half;
  const Ints outer = weigh(pairs[1], 10703, 4433);
  const Ints inner = weigh(pairs[1], 4433, -10704);
  const Ints even[4] = {sum + outer, difference + inner, difference - inner, sum - outer};
  const Ints odd[4] = {weigh(pairs[2], 11363, 9633) + weigh(pairs[3], 6437, 2260),
                       weigh(pairs[2], 9633, -2259) + weigh(pairs[3], -11362, -6436),
                       weigh(pairs[2], 6437, -11362) + weigh(pairs[3], 2261, 9633),
                       weigh(pairs[2], 2260, -6436) + weigh(pairs[3], 9633, -11363)};
  STOKER_UNROLL
  for (int i = 0; i < 4; ++i) {
    out[i] = hn::ShiftRight<kShift>(even[i] + odd[i]);
    out[7 - i] = hn::ShiftRight<kShift>(even[i] - odd[i]);
  }
}

template <int kShift>
HWY_INLINE void transform_lines(Shorts (&lines)[8]) {
  constexpr int kPairs[4][2] = {{0, 4}, {2, 6}, {1, 3}, {5, 7}};
  Shorts lower[4];
  Shorts upper[4];
  STOKER_UNROLL
  for (int i = 0; i < 4; ++i) {
    lower[i] = hn::InterleaveLower(kShorts, lines[kPairs[i][0]], lines[kPairs[i][1]]);
    upper[i] = hn::InterleaveUpper(kShorts, lines[kPairs[i][0]], lines[kPairs[i][1]]);
  }
  Ints low[8];
  Ints high[8];
  transform_half<kShift>(lower, low);
  transform_half<kShift>(upper, high);
  STOKER_UNROLL
  for (int i = 0; i < 8; ++i) lines[i] = narrow_blocks(kShorts, low[i], high[i]);
}

HWY_INLINE void store_line(Shorts line, std::int16_t* out, std::ptrdiff_t step) {
  step == 8 ? hn::StoreU(line, kShorts, out) : store_blocks(kShorts, line, out, 16);
}

template <bool kChecks, bool kWrites>
bool transform_blocks(const Tile& tile, std::span<const BlockTarget> targets, int first) {
  Words excess = hn::Zero(kWords);
  Words between_passes = hn::Zero(kWords);
  const std::int16_t* block = tile.values.data();
  for (const BlockTarget target : targets) {
    for (std::ptrdiff_t x = 0; x < Tile::kRow; x += kShortLanes) {
      Shorts lines[8];
      STOKER_UNROLL
      for (std::ptrdiff_t row = 0; row < 8; ++row) {
        const Shorts line = hn::Load(kShorts, block + row * Tile::kRow + x);
        excess |= hn::SaturatedSub(hn::BitCast(kWords, hn::Abs(line)),
                                   hn::LoadDup128(kWords, &target.scaling->limits[8 * row]));
        lines[row] = line * hn::LoadDup128(kShorts, &target.scaling->factors[8 * row]);
      }
      transform_lines<11>(lines);
      STOKER_UNROLL
      for (const Shorts line : lines) between_passes |= hn::BitCast(kWords, hn::Abs(line));
      if (!kWrites) continue;
      transpose_blocks(kShorts, lines);
      transform_lines<18>(lines);
      transpose_blocks(kShorts, lines);
      std::int16_t* out = target.samples + (first + x / 8) * target.step;
      STOKER_UNROLL
      for (std::ptrdiff_t row = 0; row < 8; ++row) {
        store_line(hn::Clamp(lines[row], shorts_of(-128), shorts_of(127)),
                   out + row * target.stride, target.step);
      }
    }
    block += Tile::kBlock;
  }
  return !kChecks ||
         hn::AllTrue(kWords, (excess | hn::ShiftRight<14>(between_passes)) == hn::Zero(kWords));
}

}  // namespace

bool check(const Tile& tile, std::span<const BlockTarget> targets) {
  return transform_blocks<true, false>(tile, targets, 0);
}

bool transform(const Tile& tile, std::span<const BlockTarget> targets, int first, bool checks) {
  return checks ? transform_blocks<true, true>(tile, targets, first)
                : transform_blocks<false, true>(tile, targets, first);
}

}  // namespace stoker::codec::jpeg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::codec::jpeg {

HWY_EXPORT(check);
HWY_EXPORT(transform);

Scaling::Scaling(const Quantizers& quantizers) {
  constexpr int kMaxProduct = 8191;
  for (std::size_t i = 0; i < factors.size(); ++i) {
    factors[i] = static_cast<std::int16_t>(quantizers[i]);
    limits[i] = kMaxProduct / std::max<int>(quantizers[i], 1);
  }
}

bool is_in_range(const Tile& tile, std::span<const BlockTarget> targets) {
  return HWY_DYNAMIC_DISPATCH(check)(tile, targets);
}

bool transform_tile(const Tile& tile, std::span<const BlockTarget> targets, int first,
                    bool checks) {
  return HWY_DYNAMIC_DISPATCH(transform)(tile, targets, first, checks);
}

}  // namespace stoker::codec::jpeg
#endif
