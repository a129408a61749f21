// Steps that the kernels share. Included once per vector target, inside its namespace and after
// Highway, so it has no guard. A block is 128 bits of a vector.

namespace hn = hwy::HWY_NAMESPACE;

#ifndef STOKER_UNROLL
/// Arrays of vectors stay in registers only if the loops over them are unrolled.
#define STOKER_UNROLL _Pragma("GCC unroll 16")
#endif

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
