#include "server/ops/histogram.h"

#include <algorithm>
#include <numeric>

namespace stoker::ops {
namespace {

using Histogram = std::array<int, 256>;
using Table = std::span<std::uint8_t, 256>;
/// Changes the table, which starts as the identity, for a channel with these extreme levels.
using Remap = void (*)(const Histogram&, int lowest, int highest, Table);

template <int kChannels>
void remap_channels(Canvas& canvas, Remap remap) {
  constexpr int kStep = kChannels == 1 ? 1 : 4;
  const std::uint8_t* pixels = canvas.pixels();
  const std::size_t size_bytes = canvas.shape().size_bytes();
  std::array<Histogram, kChannels> counts{};
  for (std::size_t i = 0; i < size_bytes; i += kStep) {
    ++counts[0][pixels[i]];
    if constexpr (kChannels == 3) {
      ++counts[1][pixels[i + 1]];
      ++counts[2][pixels[i + 2]];
    }
  }
  std::array<std::uint8_t, std::size_t{256} * kChannels> tables;
  std::iota(tables.begin(), tables.end(), 0);
  for (std::size_t channel = 0; channel < kChannels; ++channel) {
    int lowest = 0;
    int highest = 255;
    while (counts[channel][lowest] == 0) ++lowest;
    while (counts[channel][highest] == 0) --highest;
    if (lowest < highest)
      remap(counts[channel], lowest, highest, Table(&tables[256 * channel], 256));
  }
  look_up_levels(canvas, tables);
}

void remap_levels(Canvas& canvas, Remap remap) {
  (canvas.shape().channels == 1 ? remap_channels<1> : remap_channels<3>)(canvas, remap);
}

}  // namespace

void look_up_levels(Canvas& canvas, Bytes tables) {
  std::uint8_t* const pixels = canvas.pixels();
  const std::size_t size_bytes = canvas.shape().size_bytes();
  if (canvas.shape().channels == 1) {
    for (std::size_t i = 0; i < size_bytes; ++i) pixels[i] = tables[pixels[i]];
    return;
  }
  // Each level already stands in its byte, so that a pixel takes one store.
  std::array<std::uint32_t, std::size_t{3} * 256> placed;
  for (std::size_t i = 0; i < placed.size(); ++i) placed[i] = tables[i] << i / 256 * 8;
  for (std::size_t i = 0; i < size_bytes; i += 4) {
    const std::uint32_t pixel =
        placed[pixels[i]] | placed[256 + pixels[i + 1]] | placed[512 + pixels[i + 2]];
    std::memcpy(pixels + i, &pixel, sizeof pixel);
  }
}

void stretch_contrast(Canvas& canvas) {
  remap_levels(canvas, [](const Histogram& /*counts*/, int lowest, int highest, Table table) {
    const double scale = 255.0 / (highest - lowest);
    for (int level = lowest; level <= highest; ++level) {
      table[level] = std::clamp(static_cast<int>(level * scale + -lowest * scale), 0, 255);
    }
  });
}

void equalize(Canvas& canvas) {
  remap_levels(canvas, [](const Histogram& counts, int /*lowest*/, int highest, Table table) {
    const int step = std::accumulate(counts.begin(), counts.begin() + highest, 0) / 255;
    if (step == 0) return;
    for (int level = 0, below = step / 2; level <= highest; below += counts[level++]) {
      table[level] = std::min(below / step, 255);
    }
  });
}

}  // namespace stoker::ops
