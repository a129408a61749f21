#pragma once

#include <array>
#include <cstdint>

#include "server/image/image.h"

namespace stoker::ops {

using LevelTable = std::array<std::uint8_t, 256>;
/// For gray, or for red, green and blue.
using LevelTables = std::array<LevelTable, 3>;

template <class Change>
LevelTable table_of(const Change& change) {
  LevelTable table{};
  for (int level = 0; level < 256; ++level) table[level] = change(level);
  return table;
}

void look_up(const LevelTables& tables, const PackedImage& image);

}  // namespace stoker::ops
