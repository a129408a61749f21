// One kernel does both passes: it sums whole lines, so any scale and filter fills the vectors. For
// the horizontal pass, a strip of rows is transposed so that each of its columns is a cache line.

#include "server/ops/resample.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/ops/resample.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::ops::HWY_NAMESPACE {
namespace {

#include "server/image/vector_ops-inl.h"

constexpr std::ptrdiff_t kColumnBytes = 64;

struct Lines {
  const std::uint8_t* in;
  std::ptrdiff_t in_stride_bytes;
  std::uint8_t* out;
  /// Also the distance between output lines.
  std::ptrdiff_t size_bytes;
};

/// kTaps is 0 where the count is not known at compile time.
template <int kTaps, bool kHasLowWeights>
void sum_lines(const Filter& filter, const Lines lines) {
  const hn::ScalableTag<std::int32_t> d32;
  const hn::Repartition<std::int16_t, decltype(d32)> d16;
  const hn::Repartition<std::uint16_t, decltype(d32)> du16;
  const hn::Repartition<std::uint8_t, decltype(d32)> d8;
  const int taps = kTaps > 0 ? kTaps : filter.taps;
  const int bits = filter.precision_bits - (kHasLowWeights ? 8 : 0);
  const bool overshoots = filter.overshoots;
  const auto half = hn::Set(d32, 1 << (bits - 1));
  const auto shift = hn::Set(d32, bits);
  const auto byte = hn::Set(d16, 255);
  const auto high_bytes = [&](auto words) HWY_ATTR {
    return hn::BitCast(d16, hn::ShiftRight<8>(hn::BitCast(du16, words)));
  };
  const auto pair_at = [&](const std::int16_t* weights) HWY_ATTR {
    std::int32_t pair = 0;
    std::memcpy(&pair, weights, sizeof pair);
    return hn::BitCast(d16, hn::Set(d32, pair));
  };

  const std::int16_t* weights = filter.weights.data();
  const std::int16_t* low_weights = filter.low_weights.data();
  std::uint8_t* out = lines.out;
  for (const int first : filter.first) {
    for (std::ptrdiff_t x = 0; x < lines.size_bytes; x += hn::Lanes(d8)) {
      const std::uint8_t* in = lines.in + first * lines.in_stride_bytes + x;
      // Even and odd bytes are summed apart, which widens them without further shuffles.
      hn::Vec<decltype(d32)> sums[4] = {half, half, half, half};
      hn::Vec<decltype(d32)> low_sums[4] = {hn::Zero(d32), hn::Zero(d32), hn::Zero(d32),
                                            hn::Zero(d32)};
      for (int tap = 0; tap < taps; tap += 2, in += 2 * lines.in_stride_bytes) {
        const auto a = hn::BitCast(d16, hn::LoadU(d8, in));
        const auto b = hn::BitCast(d16, hn::LoadU(d8, in + lines.in_stride_bytes));
        const auto low = hn::InterleaveLower(d16, a, b);
        const auto high = hn::InterleaveUpper(d16, a, b);
        const hn::Vec<decltype(d16)> levels[4] = {low & byte, high & byte, high_bytes(low),
                                                  high_bytes(high)};
        STOKER_UNROLL
        for (int i = 0; i < 4; ++i) {
          sums[i] += dot_pairs(d32, levels[i], pair_at(weights + tap));
          if (kHasLowWeights) low_sums[i] += dot_pairs(d32, levels[i], pair_at(low_weights + tap));
        }
      }
      STOKER_UNROLL
      for (int i = 0; i < 4; ++i) sums[i] = (sums[i] + hn::ShiftRight<8>(low_sums[i])) >> shift;
      auto even = narrow_blocks(d16, sums[0], sums[1]);
      auto odd = narrow_blocks(d16, sums[2], sums[3]);
      if (overshoots) {
        even = hn::Clamp(even, hn::Zero(d16), byte);
        odd = hn::Clamp(odd, hn::Zero(d16), byte);
      }
      hn::StoreU(hn::BitCast(d8, even | hn::ShiftLeft<8>(odd)), d8, out + x);
    }
    weights += taps;
    if (kHasLowWeights) low_weights += taps;
    out += lines.size_bytes;
  }
}

template <bool kHasLowWeights>
void sum_lines(const Filter& filter, const Lines& lines) {
  if (filter.taps == 2) {
    sum_lines<2, kHasLowWeights>(filter, lines);
  } else if (filter.taps == 4) {
    sum_lines<4, kHasLowWeights>(filter, lines);
  } else {
    sum_lines<0, kHasLowWeights>(filter, lines);
  }
}

void convolve(const Filter& filter, const Lines& lines) {
  filter.low_weights.empty() ? sum_lines<false>(filter, lines) : sum_lines<true>(filter, lines);
}

/// Transposes squares of 16 bytes a side. Lines past `in_lines` repeat the last; those past
/// `out_lines` are written as far as the next whole vector.
template <class Pixel>
void transpose(const std::uint8_t* in, std::ptrdiff_t in_stride_bytes, int in_lines,
               std::uint8_t* out, std::ptrdiff_t out_stride_bytes, int out_lines) {
  constexpr int kSide = 16 / sizeof(Pixel);
  const hn::ScalableTag<Pixel> d;
  const hn::ScalableTag<std::uint8_t> d8;
  for (int y = 0; y < in_lines; y += kSide) {
    const std::uint8_t* lines[kSide];
    STOKER_UNROLL
    for (int i = 0; i < kSide; ++i) lines[i] = in + std::min(y + i, in_lines - 1) * in_stride_bytes;
    for (int x = 0; x < out_lines; x += hn::Lanes(d)) {
      std::uint8_t* to = out + x * out_stride_bytes + y * sizeof(Pixel);
      hn::Vec<decltype(d)> square[kSide];
      STOKER_UNROLL
      for (int i = 0; i < kSide; ++i) {
        square[i] = hn::BitCast(d, hn::LoadU(d8, lines[i] + x * sizeof(Pixel)));
      }
      transpose_blocks(d, square);
      STOKER_UNROLL
      for (int i = 0; i < kSide; ++i, to += out_stride_bytes) {
        store_blocks(d8, hn::BitCast(d8, square[i]), to, kSide * out_stride_bytes);
      }
    }
  }
}

std::ptrdiff_t padded(std::ptrdiff_t row_bytes) {
  return (row_bytes + kColumnBytes - 1) / kColumnBytes * kColumnBytes;
}

/// Filters the source's next rows horizontally, into scratch with `spare_rows` behind them.
template <class Pixel>
ImageView narrow(ImageReader& source, const Filter& x, int rows, int spare_rows,
                 ResampleScratch& scratch) {
  constexpr int kStripRows = kColumnBytes / sizeof(Pixel);
  const Shape shape{x.outputs(), rows, source.shape().channels};
  const std::ptrdiff_t stride_bytes = padded(shape.row_bytes());
  std::uint8_t* columns =
      scratch.columns.resize((x.needed.size + x.taps + kStripRows) * kColumnBytes);
  std::uint8_t* resampled = scratch.resampled_columns.resize(x.outputs() * kColumnBytes);
  std::uint8_t* out = scratch.narrowed.resize((rows + spare_rows + kStripRows) * stride_bytes);

  for (int top = 0; top < rows; top += kStripRows) {
    const int count = std::min(kStripRows, rows - top);
    const ImageView strip = source.next_rows(count);
    transpose<Pixel>(strip.data, strip.stride_bytes, count, columns, kColumnBytes, x.needed.size);
    convolve(x, {columns, kColumnBytes, resampled, kColumnBytes});
    transpose<Pixel>(resampled, kColumnBytes, x.outputs(), out + top * stride_bytes, stride_bytes,
                     count);
  }
  return {out, stride_bytes, shape};
}

void copy_rows(const ImageView& image, std::uint8_t* out, std::ptrdiff_t stride_bytes) {
  for (int y = 0; y < image.shape.height; ++y) {
    std::memcpy(out + y * stride_bytes, image.row(y), image.shape.row_bytes());
  }
}

ImageView shorten(ImageReader& source, int width, const Filter& y, ResampleScratch& scratch) {
  constexpr int kStripRows = 16;
  const Shape shape{width, y.outputs(), source.shape().channels};
  const std::ptrdiff_t stride_bytes = padded(shape.row_bytes());
  std::uint8_t* rows = scratch.narrowed.resize((y.needed.size + y.taps) * stride_bytes);
  for (int top = 0; top < y.needed.size; top += kStripRows) {
    copy_rows(source.next_rows(std::min(kStripRows, y.needed.size - top)),
              rows + top * stride_bytes, stride_bytes);
  }
  std::uint8_t* out = scratch.shortened.resize(y.outputs() * stride_bytes);
  convolve(y, {rows, stride_bytes, out, stride_bytes});
  return {out, stride_bytes, shape};
}

}  // namespace

void resample_image(ImageReader& source, const Filter& x, const Filter& y, bool height_first,
                    ResampleScratch& scratch, std::uint8_t* out) {
  const auto narrow_pixels =
      source.shape().channels == 1 ? narrow<std::uint8_t> : narrow<std::uint32_t>;
  if (height_first) {
    MemoryReader shortened(shorten(source, x.needed.size, y, scratch));
    shortened.select(shortened.shape().whole());
    const ImageView result = narrow_pixels(shortened, x, y.outputs(), 0, scratch);
    copy_rows(result, out, result.shape.row_bytes());
  } else {
    const ImageView narrowed = narrow_pixels(source, x, y.needed.size, y.taps, scratch);
    convolve(y, {narrowed.data, narrowed.stride_bytes, out, narrowed.shape.row_bytes()});
  }
}

}  // namespace stoker::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::ops {

HWY_EXPORT(resample_image);

void resample(ImageReader& source, const Filter& x, const Filter& y, bool height_first,
              ResampleScratch& scratch, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(resample_image)(source, x, y, height_first, scratch, out);
}

}  // namespace stoker::ops
#endif
