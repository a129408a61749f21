#include "server/ops/level_formula.h"

#include <bit>
#include <cmath>
#include <cstdint>

namespace stoker::ops {
namespace {

/// So many floats away. Zero stays as it is.
float nudged(float value, int steps) {
  return value == 0 ? 0 : std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) + steps);
}

bool gives(const LevelFormula& formula, std::span<const float, 256> table) {
  for (int level = 255; level >= 0; --level) {
    if (std::bit_cast<std::uint32_t>(formula(level)) !=
        std::bit_cast<std::uint32_t>(table[level])) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::optional<LevelFormula> formula_for(std::span<const float, 256> table) {
  // The table's ends tell the two numbers but for their last bits.
  constexpr int kNudges[] = {0, 1, -1, 2, -2, 3, -3};
  for (LevelFormula formula : {LevelFormula(), LevelFormula{1.0F / 255, 0}, LevelFormula{1, 0}}) {
    const auto std = static_cast<float>(formula(255) / (double{table.back()} - table.front()));
    if (!std::isnormal(std) || !std::isfinite(table.front() * std)) return std::nullopt;
    for (const int std_nudge : kNudges) {
      formula.std = nudged(std, std_nudge);
      for (const int mean_nudge : kNudges) {
        formula.mean = nudged(-table.front() * formula.std, mean_nudge);
        if (gives(formula, table)) return formula;
      }
    }
  }
  return std::nullopt;
}

}  // namespace stoker::ops
