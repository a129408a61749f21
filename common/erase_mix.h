#pragma once

// Erasing and mixing, which act on finished values and so are part of the finishing step. The
// daemon and the GPU kernel share this arithmetic. It stays C++17.

#include "common/finishing.h"

namespace stoker {

struct Rect {
  int left = 0;
  int top = 0;
  int right = 0;
  int bottom = 0;

  STOKER_HOST_DEVICE bool contains(int x, int y) const {
    return x >= left && x < right && y >= top && y < bottom;
  }
};

struct Erasure {
  Rect rect;
  float values[kMaxChannels] = {0, 0, 0};
  /// Not 0 if noise stands in for the values.
  std::uint32_t noise_seed = 0;
  bool precedes_normalize = false;
};

struct RowMix {
  /// What comes from the partner alone.
  Rect cut;
  bool blends = false;
  float own_weight = 1;
  float partner_weight = 0;
};

/// One row's entry in the table that travels with an unfinished array.
struct EraseMixParams {
  Erasure erasure;
  RowMix mix;
  int partner_row = 0;
};

struct Element {
  int channel;
  int x;
  int y;
};

/// A sum of 16 random bytes, with mean 0 and variance 1. A logarithm would not give the same bits
/// on every CPU and GPU.
STOKER_HOST_DEVICE inline float noise_at(std::uint32_t seed, const Element& at) {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  constexpr std::uint64_t kEvenBytes = 0x00ff00ff00ff00ff;
  const std::uint64_t place =
      (static_cast<std::uint64_t>(at.y) << 24) + at.x * 8ULL + at.channel * 2ULL;
  std::uint64_t sums = 0;
  for (std::uint64_t half = 0; half < 2; ++half) {
    std::uint64_t bits = seed * kGoldenRatio + place + half;
    for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 32) * kGoldenRatio;
    bits ^= bits >> 32;
    sums += (bits & kEvenBytes) + (bits >> 8 & kEvenBytes);
  }
  return static_cast<float>(static_cast<int>(sums * 0x0001000100010001 >> 48) - 2040) / 295.6F;
}

STOKER_HOST_DEVICE inline float erased_value(const Finishing& finishing, const Erasure& erasure,
                                             const Element& at, int level) {
  if (!erasure.rect.contains(at.x, at.y)) return finish_level(finishing, at.channel, level);
  const float value =
      erasure.noise_seed != 0 ? noise_at(erasure.noise_seed, at) : erasure.values[at.channel];
  if (!erasure.precedes_normalize) return value;
  return (value - finishing.mean[at.channel]) / finishing.std[at.channel];
}

/// finished_bits() for a row that is erased or mixed.
STOKER_HOST_DEVICE inline std::uint32_t erased_mixed_bits(const Finishing& finishing,
                                                          const EraseMixParams& own,
                                                          const Erasure& partners,
                                                          const Element& at, int level,
                                                          int partners_level) {
  const bool is_cut = own.mix.cut.contains(at.x, at.y);
  if (finishing.dtype == DType::kUint8) return is_cut ? partners_level : level;
  if (is_cut)
    return value_bits(finishing.dtype, erased_value(finishing, partners, at, partners_level));
  float value = erased_value(finishing, own.erasure, at, level);
  if (own.mix.blends) {
    value = erased_value(finishing, partners, at, partners_level) * own.mix.partner_weight +
            value * own.mix.own_weight;
  }
  return value_bits(finishing.dtype, value);
}

}  // namespace stoker
