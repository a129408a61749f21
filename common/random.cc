#include "common/random.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace stoker {
namespace {

using Block = std::array<std::uint64_t, 4>;

/// Philox4x64-10, of Salmon and others. No library that has it is packaged for every cluster.
Block philox(Block block, std::array<std::uint64_t, 2> key) {
  for (int round = 0; round < 10; ++round) {
    const auto first = __uint128_t{block[0]} * 0xd2e7470ee14c6c93;
    const auto second = __uint128_t{block[2]} * 0xca5a826395121157;
    block = {static_cast<std::uint64_t>(second >> 64) ^ block[1] ^ key[0],
             static_cast<std::uint64_t>(second),
             static_cast<std::uint64_t>(first >> 64) ^ block[3] ^ key[1],
             static_cast<std::uint64_t>(first)};
    key = {key[0] + 0x9e3779b97f4a7c15, key[1] + 0xbb67ae8584caa73b};
  }
  return block;
}

}  // namespace

std::uint64_t Random::bits() {
  if (unused_ == 0) {
    block_ = philox(counter_, key_);
    ++counter_[2];
    unused_ = block_.size();
  }
  return block_[--unused_];
}

double Random::uniform(double low, double high) {
  return low + (high - low) * (static_cast<double>(bits() >> 11) * 0x1p-53);
}

int Random::below(int bound) { return static_cast<int>(bits() % bound); }

int Random::choose(std::span<const double> weights) {
  const double drawn = (1 - uniform()) * std::accumulate(weights.begin(), weights.end(), 0.0);
  int index = 0;
  for (double sum = weights[0]; sum < drawn;) sum += weights[++index];
  return index;
}

bool are_weights(std::span<const double> weights) {
  return std::isnormal(std::accumulate(weights.begin(), weights.end(), 0.0)) &&
         std::ranges::min(weights) >= 0;
}

}  // namespace stoker
