// One kernel does both passes. It takes a band: for each pair of neighbouring inputs, two vectors
// in which their levels alternate. The first has the first eight of each 16 places across the band,
// and the second the rest. For each output it gives one vector of levels, in their natural order.
//
// Transposing 16-bit lanes turns rows into a band of column pairs, and the horizontal pass's
// columns into a band of row pairs.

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

constexpr std::ptrdiff_t kPairBytes = 2 * kVectorBytes;
/// Lines are transposed in groups, one for each block of a vector.
constexpr int kGroupLines = 16;
constexpr int kGroups = kVectorBytes / kGroupLines;
constexpr int kStripRows = 64;

constexpr std::ptrdiff_t parts_of(std::ptrdiff_t count, std::ptrdiff_t part) {
  return (count + part - 1) / part;
}

/// A 30-bit sum for each lane, as one 16-bit sum for each digit of the weights.
struct Sums {
  Shorts of_digit[4];

  template <int kPlace = 0>
  HWY_INLINE void carry() {
    constexpr int kBits = Filter::kDigitBits[kPlace];
    of_digit[kPlace + 1] += hn::ShiftRight<kBits>(of_digit[kPlace]);
    of_digit[kPlace] &= shorts_of((1 << kBits) - 1);
    if constexpr (kPlace < 2) carry<kPlace + 1>();
  }

  HWY_INLINE Shorts rounded() {
    constexpr int kFractionBits = Filter::kPrecisionBits - 16;
    carry();
    return hn::ShiftRight<kFractionBits>(of_digit[3] + shorts_of(1 << (kFractionBits - 1)));
  }
};

HWY_NOINLINE void convolve(const Filter& filter, const std::uint8_t* band, std::uint8_t* out,
                           std::ptrdiff_t out_stride_bytes) {
  const std::ptrdiff_t outputs = filter.outputs();
  const int* const first_pairs = filter.first_pairs.data();
  const int* const pair_counts = filter.pair_counts.data();
  const Filter::Digits* const all_digits = filter.digits.data();
  for (std::ptrdiff_t i = 0; i < outputs; ++i, out += out_stride_bytes) {
    const std::uint8_t* in = band + first_pairs[i] * kPairBytes;
    const Filter::Digits* digits = all_digits + i;
    const Shorts zero = hn::Zero(kShorts);
    Sums low{{zero, zero, zero, zero}};
    Sums high = low;
    const auto add_pair = [&]() HWY_ATTR {
      STOKER_UNROLL
      for (int place = 0; place < 4; ++place) {
        const Levels weights =
            hn::BitCast(kLevels, hn::Set(hn::ScalableTag<std::uint32_t>(), (*digits)[place]));
        low.of_digit[place] += dot_byte_pairs(hn::Load(kLevels, in), weights);
        high.of_digit[place] += dot_byte_pairs(hn::Load(kLevels, in + kVectorBytes), weights);
      }
      in += kPairBytes;
      digits += outputs;
    };
    int left = pair_counts[i];
    add_pair();
    if (left > 1) add_pair();
    while ((left -= 2) > 0) {
      low.carry();
      high.carry();
      add_pair();
      if (left > 1) add_pair();
    }
    hn::StoreU(narrow_to_levels(low.rounded(), high.rounded()), kLevels, out);
  }
}

/// Takes 16 bytes from each of a vector's worth of lines, and writes eight pairs of a band.
template <class LineAt>
HWY_INLINE void transpose_pairs(const LineAt& line_at, std::uint8_t* out) {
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
                out + i * kPairBytes + half * kVectorBytes);
    }
  }
}

/// A whole image as bands of row pairs, side by side.
class RowPairs {
 public:
  RowPairs(const Shape& shape, Buffer& memory)
      : shape_(shape),
        bands_(parts_of(shape.width, kVectorBytes)),
        band_bytes_(parts_of(shape.height, kGroupLines) * kGroupLines * kVectorBytes),
        data_(memory.resize(shape.channels * bands_ * band_bytes_)) {}

  const Shape& shape() const { return shape_; }
  /// `x` is a band's first column, and `y` is even.
  std::uint8_t* at(int channel, std::ptrdiff_t x, int y) const {
    return data_ + (channel * bands_ + x / kVectorBytes) * band_bytes_ + y * kVectorBytes;
  }

  /// Calls `write` for each band, from the right, since a row's last vector overruns into the next.
  template <class Write>
  HWY_INLINE void for_each_band(const Write& write) const {
    for (int channel = 0; channel < shape_.channels; ++channel) {
      for (std::ptrdiff_t x = (bands_ - 1) * kVectorBytes; x >= 0; x -= kVectorBytes) {
        write(channel, x);
      }
    }
  }

 private:
  Shape shape_;
  std::ptrdiff_t bands_;
  std::ptrdiff_t band_bytes_;
  std::uint8_t* data_;
};

void filter_columns(const RowPairs& in, const Filter& y, const PackedImage& out) {
  in.for_each_band([&](int channel, std::ptrdiff_t x) HWY_ATTR {
    convolve(y, in.at(channel, x, 0), out.plane(channel) + x, out.shape.width);
  });
}

/// Cached pixels are far from the CPU, and their rows too short for it to foresee.
HWY_INLINE void prefetch_part(const std::uint8_t* const (&rows)[kVectorBytes],
                              std::ptrdiff_t offset, std::ptrdiff_t quarter) {
  STOKER_UNROLL
  for (int i = 0; i < kVectorBytes / 4; ++i)
    __builtin_prefetch(rows[4 * i + quarter] + offset, 0, 2);
}

/// A band takes its groups of rows from any channel, so that a short strip wastes little.
void filter_strip(const ImageView strip, int top, std::ptrdiff_t ahead_bytes, const Filter& x,
                  ResampleScratch& scratch, const RowPairs out) {
  const auto [width, height, channels] = strip.shape;
  std::uint8_t* const band = scratch.column_pairs.resize(parts_of(width, 16) * 16 * kVectorBytes);
  std::uint8_t* const columns =
      scratch.columns.resize(parts_of(x.outputs(), kVectorBytes) * kVectorBytes * kVectorBytes);
  const int per_channel = static_cast<int>(parts_of(height, kGroupLines));
  const int groups = channels * per_channel;
  for (int first = 0; first < groups; first += kGroups) {
    const std::uint8_t* rows[kVectorBytes];
    for (int i = 0; i < kGroups; ++i) {
      const auto [channel, group] = std::div(std::min(first + i, groups - 1), per_channel);
      for (int y = 0; y < kGroupLines; ++y) {
        rows[i * kGroupLines + y] =
            strip.row(channel, std::min(group * kGroupLines + y, height - 1));
      }
    }
    for (std::ptrdiff_t left = 0; left < width; left += 16) {
      if (ahead_bytes != 0) prefetch_part(rows, left + ahead_bytes, left / 16 % 4);
      transpose_pairs([&](int line) HWY_ATTR { return rows[line] + left; },
                      band + left * kVectorBytes);
    }
    convolve(x, band, columns, kVectorBytes);
    for (int i = 0; i < std::min(kGroups, groups - first); ++i) {
      const auto [channel, group] = std::div(first + i, per_channel);
      for (std::ptrdiff_t left = 0; left < out.shape().width; left += kVectorBytes) {
        const std::uint8_t* from = columns + left * kVectorBytes + std::ptrdiff_t{i} * kGroupLines;
        transpose_pairs([&](int line) HWY_ATTR { return from + line * kVectorBytes; },
                        out.at(channel, left, top + group * kGroupLines));
      }
    }
  }
}

RowPairs filter_rows(ImageReader& source, int rows, const Filter& x, ResampleScratch& scratch) {
  const RowPairs out({x.outputs(), rows, source.shape().channels}, scratch.row_pairs);
  for (int top = 0; top < rows; top += kStripRows) {
    const ImageView strip = source.next_rows(std::min(kStripRows, rows - top));
    filter_strip(strip, top,
                 std::min(kStripRows, rows - top - strip.shape.height) * strip.stride_bytes, x,
                 scratch, out);
  }
  return out;
}

RowPairs pair_rows(ImageReader& source, const Shape& shape, ResampleScratch& scratch) {
  const RowPairs out(shape, scratch.row_pairs);
  for (int top = 0; top < shape.height; top += kStripRows) {
    const ImageView strip = source.next_rows(std::min(kStripRows, shape.height - top));
    for (int y = 0; y < strip.shape.height; y += 2) {
      for (int channel = 0; channel < shape.channels; ++channel) {
        const std::uint8_t* upper = strip.row(channel, y);
        const std::uint8_t* lower = strip.row(channel, std::min(y + 1, strip.shape.height - 1));
        for (std::ptrdiff_t x = 0; x < shape.width; x += kVectorBytes) {
          const Levels one = hn::LoadU(kLevels, upper + x);
          const Levels other = hn::LoadU(kLevels, lower + x);
          std::uint8_t* to = out.at(channel, x, top + y);
          hn::Store(hn::InterleaveLower(kLevels, one, other), kLevels, to);
          hn::Store(hn::InterleaveUpper(kLevels, one, other), kLevels, to + kVectorBytes);
        }
      }
    }
  }
  return out;
}

void unpair_rows(const RowPairs in, const PackedImage out) {
  in.for_each_band([&](int channel, std::ptrdiff_t x) HWY_ATTR {
    for (int y = 0; y < out.shape.height; ++y) {
      const auto levels_at = [&](std::ptrdiff_t offset) HWY_ATTR {
        const Words both =
            hn::BitCast(kWords, hn::Load(kLevels, in.at(channel, x, y - y % 2) + offset));
        return hn::BitCast(kShorts,
                           y % 2 == 0 ? both & hn::Set(kWords, 255) : hn::ShiftRight<8>(both));
      };
      hn::StoreU(narrow_to_levels(levels_at(0), levels_at(kVectorBytes)), kLevels,
                 out.row(channel, y) + x);
    }
  });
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
