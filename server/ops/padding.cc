#include "server/ops/padding.h"

#include <algorithm>
#include <cstring>

namespace stoker::ops {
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

template <std::size_t kPixelBytes>
void copy_rows(const ImageView& image, const PadMap& x, const PadMap& y, Color fill,
               std::uint8_t* out) {
  const std::size_t row_bytes = x.inputs.size() * kPixelBytes;
  const bool is_run =
      x.inputs.front() == 0 && std::ranges::adjacent_find(x.inputs, [](int left, int right) {
                                 return right != left + 1;
                               }) == x.inputs.end();
  for (const int row : y.inputs) {
    if (is_run && row != PadMap::kFill) {
      std::memcpy(out, image.row(row), row_bytes);
      out += row_bytes;
      continue;
    }
    const std::uint8_t* in = image.row(std::max(row, 0));
    for (const int column : x.inputs) {
      const bool filled = row == PadMap::kFill || column == PadMap::kFill;
      std::memcpy(out, filled ? fill.data() : in + column * kPixelBytes, kPixelBytes);
      out += kPixelBytes;
    }
  }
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
                 std::uint8_t* out) {
  const ImageView image = source.next_rows(y.needed.size);
  if (image.shape.channels == 1) {
    copy_rows<1>(image, x, y, fill, out);
  } else {
    copy_rows<4>(image, x, y, fill, out);
  }
}

}  // namespace stoker::ops
