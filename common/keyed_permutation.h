#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "common/order.h"
#include "common/random.h"

namespace stoker {

inline std::uint64_t scramble(std::uint64_t value) {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  value = (value ^ value >> 32) * kGoldenRatio;
  return (value ^ value >> 29) * kGoldenRatio;
}

/// A Feistel network over the next power of four, walked until it lands below the size.
class KeyedPermutation final : public EpochOrder {
 public:
  KeyedPermutation(Random keys, std::int64_t size)
      : size_(size), half_bits_(std::max(4, static_cast<int>(std::bit_width(size_) + 1) / 2)) {
    for (std::uint64_t& key : keys_) key = keys.bits();
  }

  std::int64_t sample_at(std::int64_t position) const override {
    std::uint64_t value = position % size_;
    do {
      std::uint64_t left = value >> half_bits_;
      std::uint64_t right = value - (left << half_bits_);
      for (const std::uint64_t key : keys_) {
        left = std::exchange(right, left ^ scramble(right + key) >> (64 - half_bits_));
      }
      value = left << half_bits_ | right;
    } while (value >= size_);
    return static_cast<std::int64_t>(value);
  }

 private:
  std::uint64_t size_;
  int half_bits_;
  std::array<std::uint64_t, 8> keys_{};
};

}  // namespace stoker
