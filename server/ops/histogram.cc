#include "server/ops/histogram.h"

#include <algorithm>
#include <numeric>

namespace stoker::ops {
namespace {

using Histogram = std::array<int, 256>;
using Table = std::array<std::uint8_t, 256>;
/// Changes the table, which starts as the identity, for a channel with these extreme levels.
using Remap = void (*)(const Histogram&, int lowest, int highest, Table&);

template <int kChannels>
void remap_channels(std::uint8_t* pixels, std::size_t size_bytes, Remap remap) {
  constexpr int kStep = kChannels == 1 ? 1 : 4;
  std::array<Histogram, kChannels> counts{};
  for (std::size_t i = 0; i < size_bytes; i += kStep) {
    for (int channel = 0; channel < kChannels; ++channel) ++counts[channel][pixels[i + channel]];
  }
  std::array<Table, kChannels> tables;
  for (int channel = 0; channel < kChannels; ++channel) {
    std::iota(tables[channel].begin(), tables[channel].end(), 0);
    int lowest = 0;
    int highest = 255;
    while (counts[channel][lowest] == 0) ++lowest;
    while (counts[channel][highest] == 0) --highest;
    if (lowest < highest) remap(counts[channel], lowest, highest, tables[channel]);
  }
  for (std::size_t i = 0; i < size_bytes; i += kStep) {
    for (int channel = 0; channel < kChannels; ++channel) {
      pixels[i + channel] = tables[channel][pixels[i + channel]];
    }
  }
}

void remap_levels(Canvas& canvas, Remap remap) {
  (canvas.shape().channels == 1
       ? remap_channels<1>
       : remap_channels<3>)(canvas.pixels(), canvas.shape().size_bytes(), remap);
}

}  // namespace

void stretch_contrast(Canvas& canvas) {
  remap_levels(canvas, [](const Histogram& /*counts*/, int lowest, int highest, Table& table) {
    const double scale = 255.0 / (highest - lowest);
    for (int level = lowest; level <= highest; ++level) {
      table[level] = std::clamp(static_cast<int>(level * scale + -lowest * scale), 0, 255);
    }
  });
}

void equalize(Canvas& canvas) {
  remap_levels(canvas, [](const Histogram& counts, int /*lowest*/, int highest, Table& table) {
    const int step = std::accumulate(counts.begin(), counts.begin() + highest, 0) / 255;
    if (step == 0) return;
    for (int level = 0, below = step / 2; level <= highest; below += counts[level++]) {
      table[level] = std::min(below / step, 255);
    }
  });
}

}  // namespace stoker::ops
