#include "common/random.h"

#include <Random123/philox.h>

#include <algorithm>
#include <numeric>

namespace stoker {

std::uint64_t Random::bits() {
  if (unused_ == 0) {
    const auto block = r123::Philox4x64()({{counter_[0], counter_[1], counter_[2]++, counter_[3]}},
                                          {{key_[0], key_[1]}});
    std::ranges::copy(block.v, block_.begin());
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

}  // namespace stoker
