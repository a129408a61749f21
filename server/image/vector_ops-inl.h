// Steps that the kernels share. Included once per vector target, inside its namespace and after
// Highway, so it has no guard. A block is 128 bits of a vector.

namespace hn = hwy::HWY_NAMESPACE;

#ifndef STOKER_UNROLL
/// Arrays of vectors stay in registers only if the loops over them are unrolled.
#define STOKER_UNROLL _Pragma("GCC unroll 16")
#endif

constexpr hn::ScalableTag<std::uint8_t> kLevels;
constexpr hn::ScalableTag<std::int16_t> kShorts;
constexpr hn::ScalableTag<std::uint16_t> kWords;
constexpr hn::ScalableTag<std::int32_t> kInts;
constexpr hn::ScalableTag<float> kFloats;
constexpr std::ptrdiff_t kVectorBytes = hn::MaxLanes(kLevels);
using Levels = hn::Vec<decltype(kLevels)>;
using Shorts = hn::Vec<decltype(kShorts)>;
using Words = hn::Vec<decltype(kWords)>;
using Ints = hn::Vec<decltype(kInts)>;
using Floats = hn::Vec<decltype(kFloats)>;

template <class Number>
HWY_INLINE Shorts shorts_of(Number value) {
  return hn::Set(kShorts, static_cast<std::int16_t>(value));
}

/// Multiplies 16-bit lanes and adds neighbouring products.
template <class D32, class V16>
HWY_INLINE hn::Vec<D32> dot_pairs(D32 d32, V16 a, V16 b) {
  auto odd = hn::Zero(d32);
  const auto even = hn::ReorderWidenMulAccumulate(d32, a, b, hn::Zero(d32), odd);
  return hn::RearrangeToOddPlusEven(even, odd);
}

/// Two weights for dot_pairs(), as one 32-bit lane.
constexpr std::int32_t weight_pair(int first, int second) {
  return static_cast<std::int32_t>((first & 0xffffU) | static_cast<unsigned>(second) << 16);
}

/// Saturates to 16 bits. Each block gets the lanes of that block of `low`, then of `high`. Highway
/// leaves the order open; it is this one on every target that is built, as the tests confirm.
template <class D16, class V32>
HWY_INLINE hn::Vec<D16> narrow_blocks(D16 d16, V32 low, V32 high) {
  return hn::ReorderDemote2To(d16, low, high);
}

// Highway 1.0 lacks the next two, which are one instruction each on x86.

/// Multiplies levels by signed bytes, and adds neighbouring products. Each sum must fit.
template <class V>
HWY_INLINE Shorts dot_byte_pairs(V levels, V weights) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return {_mm512_maddubs_epi16(levels.raw, weights.raw)};
#elif HWY_TARGET == HWY_AVX2
  return {_mm256_maddubs_epi16(levels.raw, weights.raw)};
#else
  const Words both = hn::BitCast(kWords, levels);
  const Shorts factors = hn::BitCast(kShorts, weights);
  return (hn::BitCast(kShorts, both) & shorts_of(255)) *
             hn::ShiftRight<8>(hn::ShiftLeft<8>(factors)) +
         hn::BitCast(kShorts, hn::ShiftRight<8>(both)) * hn::ShiftRight<8>(factors);
#endif
}

/// Clamps to levels, in the order of narrow_blocks().
template <class V>
HWY_INLINE Levels narrow_to_levels(V low, V high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return {_mm512_packus_epi16(low.raw, high.raw)};
#elif HWY_TARGET == HWY_AVX2
  return {_mm256_packus_epi16(low.raw, high.raw)};
#else
  const hn::Half<decltype(kLevels)> half;
  return hn::Combine(kLevels, hn::DemoteTo(half, high), hn::DemoteTo(half, low));
#endif
}

/// Half 0 or 1 of each block, as unsigned numbers of twice the width. The narrowing steps undo it.
template <class DWide, class V>
HWY_INLINE hn::Vec<DWide> widen_half(DWide wide, V lanes, int half) {
  const hn::DFromV<V> d;
  return hn::BitCast(wide, half == 0 ? hn::InterleaveLower(d, lanes, hn::Zero(d))
                                     : hn::InterleaveUpper(d, lanes, hn::Zero(d)));
}

/// Pillow's weights, of which green's is halved to fit.
template <class V>
HWY_INLINE Levels gray_of(V red, V green, V blue) {
  Shorts halves[2];
  STOKER_UNROLL
  for (int half = 0; half < 2; ++half) {
    const Shorts greens = widen_half(kShorts, green, half);
    Ints sums[2] = {hn::Set(kInts, 0x8000), hn::Set(kInts, 0x8000)};
    const auto add = [&](V other, int weight) HWY_ATTR {
      const Shorts others = widen_half(kShorts, other, half);
      const Shorts weights = hn::BitCast(kShorts, hn::Set(kInts, weight_pair(weight, 19235)));
      sums[0] += dot_pairs(kInts, hn::InterleaveLower(kShorts, others, greens), weights);
      sums[1] += dot_pairs(kInts, hn::InterleaveUpper(kShorts, others, greens), weights);
    };
    add(red, 19595);
    add(blue, 7471);
    halves[half] = narrow_blocks(kShorts, hn::ShiftRight<16>(sums[0]), hn::ShiftRight<16>(sums[1]));
  }
  return narrow_to_levels(halves[0], halves[1]);
}

/// Block b comes from `address_of(b)`.
template <int kFirst = 0, class D, class AddressOf>
HWY_INLINE hn::Vec<D> load_blocks(D d, const AddressOf& address_of) {
  constexpr int kBlocks = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) / 16;
  if constexpr (kBlocks == 1) {
    return hn::BitCast(d, hn::LoadU(hn::Repartition<std::uint8_t, D>(),
                                    reinterpret_cast<const std::uint8_t*>(address_of(kFirst))));
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks<kFirst + kBlocks / 2>(half, address_of),
                       load_blocks<kFirst>(half, address_of));
  }
}

/// Stores each block that far after the one before.
template <class D, class V>
HWY_INLINE void store_blocks(D d, V blocks, hn::TFromD<D>* out, std::ptrdiff_t distance) {
  constexpr std::ptrdiff_t kBlocks = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) / 16;
  if constexpr (kBlocks == 1) {
    hn::StoreU(blocks, d, out);
  } else {
    const hn::Half<D> half;
    store_blocks(half, hn::LowerHalf(half, blocks), out, distance);
    store_blocks(half, hn::UpperHalf(half, blocks), out + kBlocks / 2 * distance, distance);
  }
}

/// Transposes the square in each block, by repeated perfect shuffles.
template <class D, class V, int kSide>
HWY_INLINE void transpose_blocks(D d, V (&lines)[kSide]) {
  static_assert(kSide * sizeof(hn::TFromD<D>) == 16);
  STOKER_UNROLL
  for (int round = 0; round < __builtin_ctz(kSide); ++round) {
    V shuffled[kSide];
    STOKER_UNROLL
    for (int i = 0; i < kSide / 2; ++i) {
      shuffled[2 * i] = hn::InterleaveLower(d, lines[i], lines[i + kSide / 2]);
      shuffled[2 * i + 1] = hn::InterleaveUpper(d, lines[i], lines[i + kSide / 2]);
    }
    STOKER_UNROLL
    for (int i = 0; i < kSide; ++i) lines[i] = shuffled[i];
  }
}
