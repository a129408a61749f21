#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace stoker {

/// A sample's random numbers: a counter-based stream that depends on its four keys alone, and is
/// the same with every standard library.
class Random {
 public:
  Random(std::uint64_t seed, std::uint64_t salt, std::uint64_t epoch, std::uint64_t position)
      : key_{seed, salt}, counter_{epoch, position, 0, 0} {}

  std::uint64_t bits();
  /// In [low, high).
  double uniform(double low = 0, double high = 1);
  /// In [0, bound).
  int below(int bound);
  /// An index, by weights that are not all 0.
  int choose(std::span<const double> weights);

 private:
  std::array<std::uint64_t, 2> key_;
  std::array<std::uint64_t, 4> counter_;
  std::array<std::uint64_t, 4> block_{};
  std::size_t unused_ = 0;
};

/// Whether choose() can draw by them: finite, not negative, and not all 0.
bool are_weights(std::span<const double> weights);

}  // namespace stoker
