#include "server/ops/histogram.h"

#include <algorithm>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/ops/histogram.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::ops::HWY_NAMESPACE {

/// The compiler vectorises this.
Span range_of_levels(Bytes plane) {
  std::uint8_t lowest = 255;
  std::uint8_t highest = 0;
  for (const std::uint8_t level : plane) {
    lowest = std::min(lowest, level);
    highest = std::max(highest, level);
  }
  return {lowest, highest - lowest + 1};
}

}  // namespace stoker::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::ops {

HWY_EXPORT(range_of_levels);

namespace {

std::array<int, 256> histogram_of(Bytes plane) {
  // Neighbours are often equal, and would wait for each other's count.
  constexpr std::size_t kWays = 4;
  std::array<std::array<int, 256>, kWays> counts{};
  std::size_t i = 0;
  for (; i + kWays <= plane.size(); i += kWays) {
    for (std::size_t way = 0; way < kWays; ++way) ++counts[way][plane[i + way]];
  }
  for (; i < plane.size(); ++i) ++counts[0][plane[i]];
  for (const auto& part : std::span(counts).subspan(1)) {
    std::ranges::transform(part, counts[0], counts[0].begin(), std::plus());
  }
  return counts[0];
}

/// `remap` changes the table, which starts as the identity, for a plane with those extreme levels.
void remap_levels(Canvas& canvas,
                  void (*remap)(Bytes plane, int lowest, int highest, LevelTable&)) {
  const ImageView image = canvas.view();
  LevelTables tables;
  tables.fill(table_of(std::identity()));
  for (int channel = 0; channel < std::min(image.shape.channels, 3); ++channel) {
    const Bytes plane(image.plane(channel), image.shape.pixels());
    const Span levels = HWY_DYNAMIC_DISPATCH(range_of_levels)(plane);
    if (levels.size > 1) remap(plane, levels.begin, levels.end() - 1, tables[channel]);
  }
  canvas.map_levels(tables);
}

}  // namespace

void look_up_levels(Canvas& canvas, Bytes tables) {
  LevelTables own{};
  std::memcpy(own.data(), tables.data(), std::min(tables.size(), sizeof own));
  canvas.map_levels(own);
}

void stretch_contrast(Canvas& canvas) {
  remap_levels(canvas, [](Bytes /*plane*/, int lowest, int highest, LevelTable& table) {
    const double scale = 255.0 / (highest - lowest);
    for (int level = lowest; level <= highest; ++level) {
      table[level] = std::clamp(static_cast<int>(level * scale + -lowest * scale), 0, 255);
    }
  });
}

void equalize(Canvas& canvas) {
  remap_levels(canvas, [](Bytes plane, int /*lowest*/, int highest, LevelTable& table) {
    const std::array<int, 256> counts = histogram_of(plane);
    const int step = std::accumulate(counts.begin(), counts.begin() + highest, 0) / 255;
    if (step == 0) return;
    for (int level = 0, below = step / 2; level <= highest; below += counts[level++]) {
      table[level] = std::min(below / step, 255);
    }
  });
}

}  // namespace stoker::ops
#endif
