// One kernel does both passes. For each pair of neighbouring inputs it takes a line of bands. A
// band is two vectors in which the pair's levels alternate: the first has the first eight of each
// 16 places, and the second the rest. For each band, an output gets one vector in the natural
// order.
//
// Transposing 16-bit lanes turns rows into bands of column pairs, and the horizontal pass's columns
// into bands of row pairs.

#include "server/ops/resample.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/ops/resample.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::ops::HWY_NAMESPACE {
namespace {

#include "server/image/vector_ops-inl.h"

constexpr std::ptrdiff_t kBandBytes = 2 * kVectorBytes;
/// Lines are transposed in groups, one for each block of a vector.
constexpr int kGroupLines = 16;
constexpr int kGroups = kVectorBytes / kGroupLines;
constexpr int kStripRows = kVectorBytes;

constexpr std::ptrdiff_t parts_of(std::ptrdiff_t count, std::ptrdiff_t part) {
  return (count + part - 1) / part;
}

/// Cached pixels are far from the CPU, and a crop's rows too short for it to foresee. This fetches
/// those below a strip, a little at each step.
class Lookahead {
 public:
  Lookahead() = default;
  Lookahead(const ImageView& strip, int rows, std::ptrdiff_t steps) {
    // Only the cache has the channels within each row.
    if (strip.stride_bytes != strip.shape.channels * strip.plane_bytes) return;
    row_ = strip.row(0, strip.shape.height);
    stride_bytes_ = strip.plane_bytes;
    row_bytes_ = strip.shape.width + kLineBytes - 1;
    rows_left_ = std::ptrdiff_t{rows} * strip.shape.channels;
    rows_per_step_ = rows_left_;
    steps_ = steps;
  }

  HWY_INLINE void step() {
    for (due_ += rows_per_step_; due_ > 0 && rows_left_ > 0; due_ -= steps_, --rows_left_) {
      for (std::ptrdiff_t x = 0; x < row_bytes_; x += kLineBytes)
        __builtin_prefetch(row_ + x, 0, 2);
      row_ += stride_bytes_;
    }
  }

 private:
  static constexpr std::ptrdiff_t kLineBytes = 64;

  const std::uint8_t* row_ = nullptr;
  std::ptrdiff_t stride_bytes_ = 0;
  std::ptrdiff_t row_bytes_ = 0;
  std::ptrdiff_t rows_left_ = 0;
  /// These two count in parts of a row, of which it has as many as there are steps.
  std::ptrdiff_t rows_per_step_ = 0;
  std::ptrdiff_t due_ = 0;
  std::ptrdiff_t steps_ = 1;
};

/// A weight's digits for a pair, or a 30-bit sum for each lane as one 16-bit sum for each digit.
struct ByDigit {
  Shorts at[4];

  static HWY_INLINE ByDigit of(const Filter::Digits& digits) {
    const auto all = [&](int place) HWY_ATTR {
      return hn::BitCast(kShorts, hn::Set(hn::ScalableTag<std::uint32_t>(), digits[place]));
    };
    return {{all(0), all(1), all(2), all(3)}};
  }

  HWY_INLINE ByDigit times(const std::uint8_t* pairs) const {
    const Levels levels = hn::Load(kLevels, pairs);
    const auto product = [&](int place) HWY_ATTR {
      return dot_byte_pairs(levels, hn::BitCast(kLevels, at[place]));
    };
    return {{product(0), product(1), product(2), product(3)}};
  }

  HWY_INLINE ByDigit plus(const ByDigit& other) const {
    return {{at[0] + other.at[0], at[1] + other.at[1], at[2] + other.at[2], at[3] + other.at[3]}};
  }

  /// Makes room for two more pairs.
  template <int kPlace = 0>
  HWY_INLINE void carry() {
    constexpr int kBits = Filter::kDigitBits[kPlace];
    at[kPlace + 1] += hn::ShiftRight<kBits>(at[kPlace]);
    at[kPlace] &= shorts_of((1 << kBits) - 1);
    if constexpr (kPlace < 2) carry<kPlace + 1>();
  }

  HWY_INLINE Shorts rounded() {
    constexpr int kFractionBits = Filter::kPrecisionBits - 16;
    carry();
    return hn::ShiftRight<kFractionBits>(at[3] + shorts_of(1 << (kFractionBits - 1)));
  }
};

struct Lines {
  const std::uint8_t* in;
  std::ptrdiff_t in_stride_bytes;
  std::ptrdiff_t bands;
  std::uint8_t* out;
  std::ptrdiff_t out_stride_bytes;
};

/// kPairs is 0 where the count is not known at compile time.
template <int kPairs>
HWY_INLINE void sum_line(const Lines& line, const Filter::Digits* digits,
                         std::ptrdiff_t digits_stride, int pairs) {
  const ByDigit first = ByDigit::of(digits[0]);
  const ByDigit second = ByDigit::of(digits[kPairs == 1 ? 0 : digits_stride]);
  const auto sum_at = [&](const std::uint8_t* in) HWY_ATTR {
    ByDigit sum = first.times(in);
    if (kPairs != 1) sum = sum.plus(second.times(in + line.in_stride_bytes));
    for (int pair = 2; pair < (kPairs > 0 ? kPairs : pairs); pair += 2) {
      const auto term = [&](int number) HWY_ATTR {
        return ByDigit::of(digits[number * digits_stride])
            .times(in + number * line.in_stride_bytes);
      };
      sum.carry();
      sum = sum.plus(term(pair));
      if (pair + 1 < (kPairs > 0 ? kPairs : pairs)) sum = sum.plus(term(pair + 1));
    }
    return sum.rounded();
  };
  for (std::ptrdiff_t band = 0; band < line.bands; ++band) {
    const std::uint8_t* in = line.in + band * kBandBytes;
    hn::StoreU(narrow_to_levels(sum_at(in), sum_at(in + kVectorBytes)), kLevels,
               line.out + band * kVectorBytes);
  }
}

HWY_NOINLINE HWY_FLATTEN void convolve(const Filter& filter, const Lines lines,
                                       Lookahead ahead = {}) {
  const std::ptrdiff_t outputs = filter.outputs();
  const int* const first_pairs = filter.first_pairs.data();
  const int* const pair_counts = filter.pair_counts.data();
  const Filter::Digits* const digits = filter.digits.data();
  Lines line = lines;
  for (std::ptrdiff_t i = 0; i < outputs; ++i, line.out += lines.out_stride_bytes) {
    ahead.step();
    line.in = lines.in + first_pairs[i] * lines.in_stride_bytes;
    if (const int pairs = pair_counts[i]; pairs == 2) {
      sum_line<2>(line, digits + i, outputs, pairs);
    } else if (pairs == 1) {
      sum_line<1>(line, digits + i, outputs, pairs);
    } else if (pairs == 3) {
      sum_line<3>(line, digits + i, outputs, pairs);
    } else if (pairs == 4) {
      sum_line<4>(line, digits + i, outputs, pairs);
    } else {
      sum_line<0>(line, digits + i, outputs, pairs);
    }
  }
}

/// Takes 16 bytes from each of a vector's worth of lines, and writes a band for eight pairs.
template <class LineAt>
HWY_INLINE void transpose_pairs(const LineAt& line_at, std::uint8_t* out,
                                std::ptrdiff_t stride_bytes) {
  STOKER_UNROLL
  for (int half = 0; half < 2; ++half) {
    Shorts square[8];
    STOKER_UNROLL
    for (int i = 0; i < 8; ++i) {
      square[i] = load_blocks(
          kShorts, [&](int group) HWY_ATTR { return line_at(kGroupLines * group + 8 * half + i); });
    }
    transpose_blocks(kShorts, square);
    STOKER_UNROLL
    for (int i = 0; i < 8; ++i) {
      hn::Store(hn::BitCast(kLevels, square[i]), kLevels,
                out + i * stride_bytes + half * kVectorBytes);
    }
  }
}

/// A whole image as lines of row pairs.
struct RowPairs {
  RowPairs(const Shape& shape, Buffer& memory)
      : shape(shape),
        stride_bytes(parts_of(shape.width, kVectorBytes) * kBandBytes),
        plane_bytes(parts_of(shape.height, kGroupLines) * kGroupLines / 2 * stride_bytes),
        data(memory.resize(shape.channels * plane_bytes)) {}

  /// `x` is a band's first column.
  std::uint8_t* at(int channel, std::ptrdiff_t x, int y) const {
    return data + channel * plane_bytes + y / 2 * stride_bytes + 2 * x;
  }

  Shape shape;
  std::ptrdiff_t stride_bytes;
  std::ptrdiff_t plane_bytes;
  std::uint8_t* data;
};

void filter_columns(const RowPairs& in, const Filter& y, const PackedImage& out) {
  for (int channel = 0; channel < in.shape.channels; ++channel) {
    convolve(y, {in.at(channel, 0, 0), in.stride_bytes, in.stride_bytes / kBandBytes,
                 out.plane(channel), out.shape.width});
  }
}

/// A band takes its groups of rows from any channel, so that a short strip wastes little.
template <int kBands>
void filter_strip(const ImageView strip, int top, const Filter& x, ResampleScratch& scratch,
                  const RowPairs out) {
  constexpr std::ptrdiff_t kColumnBytes = kBands * kVectorBytes;
  const auto [width, height, channels] = strip.shape;
  std::uint8_t* const pairs = scratch.column_pairs.resize(parts_of(width, 16) * 16 * kColumnBytes);
  std::uint8_t* const columns =
      scratch.columns.resize(parts_of(x.outputs(), kVectorBytes) * kVectorBytes * kColumnBytes);
  const int per_channel = static_cast<int>(parts_of(height, kGroupLines));
  const int groups = channels * per_channel;
  for (int band = 0; band < kBands; ++band) {
    const std::uint8_t* rows[kVectorBytes];
    for (int i = 0; i < kGroups; ++i) {
      const auto [channel, group] = std::div(std::min(band * kGroups + i, groups - 1), per_channel);
      for (int y = 0; y < kGroupLines; ++y) {
        rows[i * kGroupLines + y] =
            strip.row(channel, std::min(group * kGroupLines + y, height - 1));
      }
    }
    for (std::ptrdiff_t left = 0; left < width; left += 16) {
      transpose_pairs([&](int line) HWY_ATTR { return rows[line] + left; },
                      pairs + left * kColumnBytes + band * kBandBytes, 2 * kColumnBytes);
    }
  }
  convolve(x, {pairs, 2 * kColumnBytes, kBands, columns, kColumnBytes},
           {strip, std::min(kStripRows, out.shape.height - top - height), x.outputs()});
  for (std::ptrdiff_t left = 0; left < out.shape.width; left += kVectorBytes) {
    const std::uint8_t* from = columns + left * kColumnBytes;
    for (int channel = 0; channel < channels; ++channel) {
      for (int y = 0; y < height; y += kGroupLines, from += kGroupLines) {
        transpose_pairs([&](int line) HWY_ATTR { return from + line * kColumnBytes; },
                        out.at(channel, left, top + y), out.stride_bytes);
      }
    }
  }
}

RowPairs filter_rows(ImageReader& source, int rows, const Filter& x, ResampleScratch& scratch) {
  static constexpr std::array kByBands{filter_strip<1>, filter_strip<2>, filter_strip<3>,
                                       filter_strip<4>};
  const RowPairs out({x.outputs(), rows, source.shape().channels}, scratch.row_pairs);
  for (int top = 0; top < rows; top += kStripRows) {
    const ImageView strip = source.next_rows(std::min(kStripRows, rows - top));
    const std::ptrdiff_t groups = strip.shape.channels * parts_of(strip.shape.height, kGroupLines);
    kByBands[parts_of(groups, kGroups) - 1](strip, top, x, scratch, out);
  }
  return out;
}

RowPairs pair_rows(ImageReader& source, const Shape shape, ResampleScratch& scratch) {
  const RowPairs out(shape, scratch.row_pairs);
  for (int top = 0; top < shape.height; top += kGroupLines) {
    const ImageView strip = source.next_rows(std::min(kGroupLines, shape.height - top));
    Lookahead ahead(strip, std::min(kGroupLines, shape.height - top - strip.shape.height),
                    shape.channels * kGroupLines / 2);
    for (int y = 0; y < strip.shape.height; y += 2) {
      for (int channel = 0; channel < shape.channels; ++channel) {
        ahead.step();
        const std::uint8_t* upper = strip.row(channel, y);
        const std::uint8_t* lower = strip.row(channel, std::min(y + 1, strip.shape.height - 1));
        std::uint8_t* to = out.at(channel, 0, top + y);
        for (std::ptrdiff_t x = 0; x < shape.width; x += kVectorBytes, to += kBandBytes) {
          const Levels one = hn::LoadU(kLevels, upper + x);
          const Levels other = hn::LoadU(kLevels, lower + x);
          hn::Store(hn::InterleaveLower(kLevels, one, other), kLevels, to);
          hn::Store(hn::InterleaveUpper(kLevels, one, other), kLevels, to + kVectorBytes);
        }
      }
    }
  }
  return out;
}

void unpair_rows(const RowPairs in, const PackedImage out) {
  for (int channel = 0; channel < out.shape.channels; ++channel) {
    for (int y = 0; y < out.shape.height; ++y) {
      const std::uint8_t* pairs = in.at(channel, 0, y);
      std::uint8_t* row = out.row(channel, y);
      const auto levels_at = [&](std::ptrdiff_t offset) HWY_ATTR {
        const Words both = hn::BitCast(kWords, hn::Load(kLevels, pairs + offset));
        return hn::BitCast(kShorts,
                           y % 2 == 0 ? both & hn::Set(kWords, 255) : hn::ShiftRight<8>(both));
      };
      for (std::ptrdiff_t x = 0; x < out.shape.width; x += kVectorBytes) {
        hn::StoreU(narrow_to_levels(levels_at(2 * x), levels_at(2 * x + kVectorBytes)), kLevels,
                   row + x);
      }
    }
  }
}

}  // namespace

void resample_image(ImageReader& source, const Filter& x, const Filter& y, bool height_first,
                    ResampleScratch& scratch, const PackedImage& out) {
  if (!height_first) return filter_columns(filter_rows(source, y.needed.size, x, scratch), y, out);

  const int channels = out.shape.channels;
  const auto shortened = PackedImage::in(scratch.shortened, {x.needed.size, y.outputs(), channels});
  filter_columns(pair_rows(source, {x.needed.size, y.needed.size, channels}, scratch), y,
                 shortened);
  MemoryReader reader(shortened.view());
  reader.select(shortened.shape.whole());
  unpair_rows(filter_rows(reader, y.outputs(), x, scratch), out);
}

}  // namespace stoker::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::ops {

HWY_EXPORT(resample_image);

void resample(ImageReader& source, const Filter& x, const Filter& y, bool height_first,
              ResampleScratch& scratch, const PackedImage& out) {
  HWY_DYNAMIC_DISPATCH(resample_image)(source, x, y, height_first, scratch, out);
}

}  // namespace stoker::ops
#endif
