#pragma once

#include <optional>
#include <span>

namespace stoker::ops {

/// The float for a level is (level * high + level * low - mean) / std, with each step rounded.
/// Either the first product is exact or `low` is 0, so fusing it with the sum changes nothing.
struct LevelFormula {
  /// For each of the 256 levels, the sum rounds as a division by 255 does.
  static constexpr double kHighOf255th = 257.0 / 65536;

  float high = kHighOf255th;
  float low = 1.0 / 255 - kHighOf255th;
  float mean = 0;
  float std = 1;

  float operator()(int level) const {
    return (static_cast<float>(level) * high + static_cast<float>(level) * low - mean) / std;
  }
};

/// One that gives the very bits of the table, as it does for the usual ways to normalise. Computing
/// them is several times as fast as looking them up.
std::optional<LevelFormula> formula_for(std::span<const float, 256> table);

}  // namespace stoker::ops
