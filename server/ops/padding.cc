#include "server/ops/padding.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/ops/padding.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::ops::HWY_NAMESPACE {
namespace {

#include "server/image/vector_ops-inl.h"

/// Outputs whose inputs are equal, or go up or down by one.
struct Run {
  int first_input = 0;
  int step = 0;
  int count = 1;
};

std::vector<Run> runs_of(const PadMap& map) {
  std::vector<Run> runs{{map.inputs.front()}};
  for (std::size_t i = 1; i < map.inputs.size(); ++i) {
    Run& run = runs.back();
    const int step = map.inputs[i] - map.inputs[i - 1];
    const bool meets_fill =
        step != 0 && std::min(map.inputs[i], map.inputs[i - 1]) == PadMap::kFill;
    if (std::abs(step) > 1 || meets_fill || (run.count > 1 && step != run.step)) {
      runs.push_back({map.inputs[i]});
    } else {
      run = {run.first_input, step, run.count + 1};
    }
  }
  return runs;
}

HWY_INLINE void copy_reversed(const std::uint8_t* in, std::ptrdiff_t count, std::uint8_t* out) {
  if (count < kVectorBytes) {
    std::reverse_copy(in, in + count, out);
    return;
  }
  const Levels backwards = hn::AndNot(hn::Iota(kLevels, 0), hn::Set(kLevels, 15));
  for (std::ptrdiff_t next = 0; next < count; next += kVectorBytes) {
    const std::ptrdiff_t x = std::min(next, count - kVectorBytes);
    const Levels levels = hn::LoadU(kLevels, in + count - kVectorBytes - x);
    hn::StoreU(hn::ReverseBlocks(kLevels, hn::TableLookupBytes(levels, backwards)), kLevels,
               out + x);
  }
}

}  // namespace

void copy_runs(const ImageView& image, const PadMap& x, const PadMap& y, Color fill,
               const PackedImage& result) {
  const std::vector<Run> runs = runs_of(x);
  for (int channel = 0; channel < image.shape.channels; ++channel) {
    std::uint8_t* out = result.plane(channel);
    for (const int row : y.inputs) {
      for (const auto [first, step, count] : runs) {
        if (row == PadMap::kFill || first == PadMap::kFill) {
          std::memset(out, fill[channel], count);
        } else if (const std::uint8_t* in = image.row(channel, row) + first; step == 0) {
          std::memset(out, *in, count);
        } else if (step > 0) {
          std::memcpy(out, in, count);
        } else {
          copy_reversed(in + 1 - count, count, out);
        }
        out += count;
      }
    }
  }
}

}  // namespace stoker::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::ops {

HWY_EXPORT(copy_runs);

namespace {

int padded_index(int index, int size, PadMode mode) {
  if (index >= 0 && index < size) return index;
  if (mode == PadMode::kConstant) return PadMap::kFill;
  if (mode == PadMode::kEdge || size == 1) return std::clamp(index, 0, size - 1);
  // A symmetric mirror repeats the edge; a reflecting one does not.
  const int repeated = mode == PadMode::kSymmetric ? 1 : 0;
  const int period = 2 * (size - 1 + repeated);
  const int phase = (index % period + period) % period;
  return phase < size ? phase : period - repeated - phase;
}

}  // namespace

void PadMap::build(const Step::Axis& axis, const AxisView& window, PadMode mode) {
  inputs.resize(window.span.size);
  int low = axis.source.span.end() - 1;
  int high = axis.source.span.begin;
  for (int i = 0; i < window.span.size; ++i) {
    inputs[i] = padded_index(window.at(i) - axis.pad_before, axis.source.span.size, mode);
    if (inputs[i] == kFill) continue;
    inputs[i] = axis.source.at(inputs[i]);
    low = std::min(low, inputs[i]);
    high = std::max(high, inputs[i]);
  }
  needed = {low, std::max(high - low + 1, 1)};
  for (int& input : inputs) {
    if (input != kFill) input -= low;
  }
}

void copy_padded(ImageReader& source, const PadMap& x, const PadMap& y, Color fill,
                 const PackedImage& out) {
  HWY_DYNAMIC_DISPATCH(copy_runs)(source.next_rows(y.needed.size), x, y, fill, out);
}

}  // namespace stoker::ops
#endif
