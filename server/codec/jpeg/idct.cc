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

constexpr hn::CappedTag<std::int16_t, Tile::kRow> kShorts;
constexpr hn::RebindToUnsigned<decltype(kShorts)> kMagnitudes;
constexpr hn::Repartition<std::int32_t, decltype(kShorts)> kSums;
constexpr std::ptrdiff_t kShortLanes = hn::MaxLanes(kShorts);
using Shorts = hn::Vec<decltype(kShorts)>;
using Sums = hn::Vec<decltype(kSums)>;

HWY_INLINE Sums weigh(Shorts pairs, int first, int second) {
  return dot_pairs(kSums, pairs, hn::BitCast(kShorts, hn::Set(kSums, weight_pair(first, second))));
}

/// Takes lines (0, 4), (2, 6), (1, 3) and (5, 7), interleaved.
template <int kShift>
HWY_INLINE void transform_half(const Shorts (&pairs)[4], Sums (&out)[8]) {
  const Sums half = hn::Set(kSums, 1 << (kShift - 1));
  const Sums sum = weigh(pairs[0], 8192, 8192) + half;
  const Sums difference = weigh(pairs[0], 8192, -8192) + half;
  const Sums outer = weigh(pairs[1], 10703, 4433);
  const Sums inner = weigh(pairs[1], 4433, -10704);
  const Sums even[4] = {sum + outer, difference + inner, difference - inner, sum - outer};
  const Sums odd[4] = {weigh(pairs[2], 11363, 9633) + weigh(pairs[3], 6437, 2260),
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
  Sums low[8];
  Sums high[8];
  transform_half<kShift>(lower, low);
  transform_half<kShift>(upper, high);
  STOKER_UNROLL
  for (int i = 0; i < 8; ++i) lines[i] = narrow_blocks(kShorts, low[i], high[i]);
}

HWY_INLINE void store_line(Shorts line, std::int16_t* out, std::ptrdiff_t step) {
  step == 8 ? hn::StoreU(line, kShorts, out) : store_blocks(kShorts, line, out, 16);
}

}  // namespace

bool transform(Tile& tile, std::span<const BlockTarget> targets, int first) {
  auto excess = hn::Zero(kMagnitudes);
  auto between_passes = hn::Zero(kMagnitudes);
  std::int16_t* block = tile.values.data();
  for (const BlockTarget target : targets) {
    for (std::ptrdiff_t x = 0; x < Tile::kRow; x += kShortLanes) {
      Shorts lines[8];
      STOKER_UNROLL
      for (std::ptrdiff_t row = 0; row < 8; ++row) {
        std::int16_t* at = block + row * Tile::kRow + x;
        const Shorts line = hn::Load(kShorts, at);
        hn::Store(hn::Zero(kShorts), kShorts, at);
        excess |= hn::SaturatedSub(hn::BitCast(kMagnitudes, hn::Abs(line)),
                                   hn::LoadDup128(kMagnitudes, &target.scaling->limits[8 * row]));
        lines[row] = line * hn::LoadDup128(kShorts, &target.scaling->factors[8 * row]);
      }
      transform_lines<11>(lines);
      STOKER_UNROLL
      for (const Shorts line : lines) between_passes |= hn::BitCast(kMagnitudes, hn::Abs(line));
      transpose_blocks(kShorts, lines);
      transform_lines<18>(lines);
      transpose_blocks(kShorts, lines);
      std::int16_t* out = target.samples + (first + x / 8) * target.step;
      STOKER_UNROLL
      for (std::ptrdiff_t row = 0; row < 8; ++row) {
        store_line(hn::Clamp(lines[row], hn::Set(kShorts, -128), hn::Set(kShorts, 127)),
                   out + row * target.stride, target.step);
      }
    }
    block += Tile::kBlock;
  }
  return hn::AllTrue(kMagnitudes,
                     (excess | hn::ShiftRight<14>(between_passes)) == hn::Zero(kMagnitudes));
}

}  // namespace stoker::codec::jpeg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::codec::jpeg {

HWY_EXPORT(transform);

Scaling::Scaling(const Component& component) {
  constexpr int kMaxProduct = 8191;
  for (std::size_t i = 0; i < factors.size(); ++i) {
    factors[i] = static_cast<std::int16_t>(component.quantizers[i]);
    limits[i] = kMaxProduct / std::max<int>(component.quantizers[i], 1);
  }
}

bool transform_tile(Tile& tile, std::span<const BlockTarget> targets, int first) {
  return HWY_DYNAMIC_DISPATCH(transform)(tile, targets, first);
}

}  // namespace stoker::codec::jpeg
#endif
