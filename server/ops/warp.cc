// Pixels are fetched one by one, so the image is first given four bytes for each. Filters work in
// doubles and in Pillow's order, since it truncates their results.

#include "server/ops/warp.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "server/image/color.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/ops/warp.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::ops::HWY_NAMESPACE {
namespace {

#include "server/image/vector_ops-inl.h"

constexpr hn::ScalableTag<double> kDoubles;
constexpr hn::Half<decltype(kInts)> kHalfInts;
constexpr int kIntLanes = hn::MaxLanes(kInts);
using Doubles = hn::Vec<decltype(kDoubles)>;
using Pixel [[gnu::may_alias]] = std::int32_t;

/// Of repeated pixels, as far as a filter reaches.
constexpr int kBorder = 2;
/// So many pixels are placed, and then fetched and weighed.
constexpr int kRun = 64;

HWY_INLINE Doubles doubles_of(Ints numbers, int half) {
  return hn::PromoteTo(
      kDoubles, half == 0 ? hn::LowerHalf(kHalfInts, numbers) : hn::UpperHalf(kHalfInts, numbers));
}

/// Gives the terms of the polynomial that runs through the taps, from the constant one on.
template <class V, int kTaps>
HWY_INLINE void fit(V (&v)[kTaps]) {
  if constexpr (kTaps == 2) v[1] -= v[0];
  if constexpr (kTaps == 4) {
    const V fall = v[0] - v[1];
    const V terms[4] = {v[1], v[2] - v[0], fall + fall + v[2] - v[3], v[1] - v[0] - v[2] + v[3]};
    STOKER_UNROLL
    for (int i = 0; i < 4; ++i) v[i] = terms[i];
  }
}

template <int kTaps, class TermAt>
HWY_INLINE Doubles evaluate(const TermAt& term_at, Doubles part) {
  Doubles sum = term_at(kTaps - 1);
  STOKER_UNROLL
  for (int i = kTaps - 2; i >= 0; --i) sum = term_at(i) + part * sum;
  return sum;
}

class Warper {
 public:
  Warper(const ImageView& image, const Affine& affine, Color fill, Buffer& memory)
      : shape_(image.shape), stride_(shape_.width + 2 * kBorder), affine_(affine) {
    std::memcpy(&fill_, fill.data(), sizeof fill_);
    auto* line = reinterpret_cast<Pixel*>(
        memory.resize(sizeof(Pixel) * stride_ * (shape_.height + 2 * kBorder) + kMaxVectorBytes));
    pixels_ = line + kBorder * (stride_ + 1);
    for (int y = -kBorder; y < shape_.height + kBorder; ++y, line += stride_) {
      join_channels(image, std::clamp(y, 0, shape_.height - 1),
                    reinterpret_cast<std::uint8_t*>(line + kBorder));
      std::fill_n(line, kBorder, line[kBorder]);
      std::fill_n(line + kBorder + shape_.width, kBorder, line[kBorder + shape_.width - 1]);
    }
  }

  /// Overruns each row by up to a vector.
  void run(Interpolation interpolation, const Shape& result, Pixel* out) const {
    if (interpolation == Interpolation::kNearest) {
      const bool is_upright = affine_.terms[1] == 0 && affine_.terms[3] == 0;
      return is_upright ? scale_nearest(result, out) : turn_nearest(result, out);
    }
    interpolation == Interpolation::kBilinear ? filter<2>(result, out) : filter<4>(result, out);
  }

 private:
  struct Places {
    /// Of the pixel above and to the left.
    alignas(64) int offsets[kRun];
    alignas(64) int is_inside[kRun];
    alignas(64) double part_x[kRun];
    alignas(64) double part_y[kRun];
  };

  HWY_INLINE Pixel pick(std::uint64_t x, std::uint64_t y) const {
    const bool is_inside = x < static_cast<std::uint64_t>(shape_.width) &&
                           y < static_cast<std::uint64_t>(shape_.height);
    return is_inside ? pixels_[y * stride_ + x] : fill_;
  }

  /// Without turn or shear, Pillow adds up its steps in doubles.
  void scale_nearest(const Shape result, Pixel* out) const {
    const Warper own = *this;
    const auto& terms = own.affine_.terms;
    const auto index = [](double at)
                           HWY_ATTR { return at < 0 ? -1 : static_cast<int>(std::min(at, 2e9)); };
    std::vector<int> columns(result.width);
    double from_x = terms[2] + terms[0] * 0.5;
    for (int x = 0; x < result.width; ++x, from_x += terms[0]) columns[x] = index(from_x);
    double from_y = terms[5] + terms[4] * 0.5;
    for (int y = 0; y < result.height; ++y, from_y += terms[4]) {
      for (const int column : columns) *out++ = own.pick(column, index(from_y));
    }
  }

  /// Otherwise in 16.16 fixed point.
  void turn_nearest(const Shape result, Pixel* out) const {
    const Warper own = *this;
    const auto& terms = own.affine_.terms;
    const auto fixed = [](double value) HWY_ATTR {
      return static_cast<std::int64_t>(std::floor(std::clamp(value, -1e7, 1e7) * 65536.0 + 0.5));
    };
    const std::int64_t step_x = fixed(terms[0]);
    const std::int64_t step_y = fixed(terms[3]);
    for (int y = 0; y < result.height; ++y, out += result.width) {
      const std::int64_t from_x =
          fixed(terms[2] + terms[0] * 0.5 + terms[1] * 0.5) + y * fixed(terms[1]);
      const std::int64_t from_y =
          fixed(terms[5] + terms[3] * 0.5 + terms[4] * 0.5) + y * fixed(terms[4]);
      for (int x = 0; x < result.width; ++x) {
        out[x] = own.pick((from_x + x * step_x) >> 16, (from_y + x * step_y) >> 16);
      }
    }
  }

  /// The compiler vectorises this.
  HWY_INLINE void place_run(int left, int y, Places& HWY_RESTRICT places) const {
    const Affine affine = affine_;
    const double width = shape_.width;
    const double height = shape_.height;
    const auto stride = static_cast<int>(stride_);
    for (int i = 0; i < kRun; ++i) {
      const Point from = affine(left + i + 0.5, y + 0.5);
      // NOLINTNEXTLINE(readability-implicit-bool-conversion): without branches.
      places.is_inside[i] = (from.x >= 0) & (from.x < width) & (from.y >= 0) & (from.y < height);
      const double at_x = std::min(std::max(from.x, 0.0), width) - 0.5;
      const double at_y = std::min(std::max(from.y, 0.0), height) - 0.5;
      const int column = static_cast<int>(at_x + 1) - 1;
      const int row = static_cast<int>(at_y + 1) - 1;
      places.part_x[i] = at_x - column;
      places.part_y[i] = at_y - row;
      places.offsets[i] = row * stride + column;
    }
  }

  /// For each of a vector's pixels, those that lie side by side from `first` on.
  template <int kAcross>
  static HWY_INLINE void fetch(const Pixel* first, const int* offsets, Ints (&taps)[kAcross]) {
    Ints square[4];
    STOKER_UNROLL
    for (int i = 0; i < 4; ++i) {
      square[i] =
          load_blocks(kInts, [&](int block) HWY_ATTR { return first + offsets[4 * block + i]; });
    }
    transpose_blocks(kInts, square);
    STOKER_UNROLL
    for (int tap = 0; tap < kAcross; ++tap) taps[tap] = square[tap];
  }

  template <int kAcross, int kDown>
  HWY_INLINE Ints weigh(const Places& places, int first) const {
    Ints near[kDown][kAcross];
    STOKER_UNROLL
    for (int row = 0; row < kDown; ++row) {
      fetch(pixels_ + (row - (kDown - 1) / 2) * stride_ - (kAcross - 1) / 2, places.offsets + first,
            near[row]);
    }
    Ints mixed = hn::Zero(kInts);
    for (int shift = 0; shift < 8 * shape_.channels; shift += 8) {
      Doubles lines[2][kDown];
      STOKER_UNROLL
      for (int row = 0; row < kDown; ++row) {
        Ints terms[kAcross];
        STOKER_UNROLL
        for (int tap = 0; tap < kAcross; ++tap) {
          terms[tap] = (near[row][tap] >> hn::Set(kInts, shift)) & hn::Set(kInts, 255);
        }
        fit(terms);
        STOKER_UNROLL
        for (int half = 0; half < 2; ++half) {
          lines[half][row] =
              evaluate<kAcross>([&](int i) HWY_ATTR { return doubles_of(terms[i], half); },
                                hn::Load(kDoubles, places.part_x + first + half * kIntLanes / 2));
        }
      }
      const auto level_of = [&](int half) HWY_ATTR {
        fit(lines[half]);
        const Doubles part = hn::Load(kDoubles, places.part_y + first + half * kIntLanes / 2);
        return hn::DemoteTo(kHalfInts,
                            evaluate<kDown>([&](int i) HWY_ATTR { return lines[half][i]; }, part));
      };
      const Ints levels = hn::Combine(kInts, level_of(1), level_of(0));
      mixed |= hn::Clamp(levels, hn::Zero(kInts), hn::Set(kInts, 255)) << hn::Set(kInts, shift);
    }
    return mixed;
  }

  template <int kAcross, int kDown>
  void filter_with(const Shape result, Pixel* out) const {
    Places places;
    for (int y = 0; y < result.height; ++y, out += result.width) {
      for (int left = 0; left < result.width; left += kRun) {
        place_run(left, y, places);
        for (int i = 0; i < std::min(kRun, result.width - left); i += kIntLanes) {
          const auto is_outside = hn::Load(kInts, places.is_inside + i) == hn::Zero(kInts);
          Ints found = hn::Set(kInts, fill_);
          if (!hn::AllTrue(kInts, is_outside)) {
            found = hn::IfThenElse(is_outside, found, weigh<kAcross, kDown>(places, i));
          }
          hn::StoreU(found, kInts, out + left + i);
        }
      }
    }
  }

  template <int kTaps>
  void filter(const Shape& result, Pixel* out) const {
    // A shear or a shift along one axis meets the other at pixels' centres, where one tap counts.
    const auto& terms = affine_.terms;
    const bool keeps_columns = terms[0] == 1 && terms[1] == 0 && terms[2] == std::floor(terms[2]);
    const bool keeps_rows = terms[4] == 1 && terms[3] == 0 && terms[5] == std::floor(terms[5]);
    if (keeps_rows) return filter_with<kTaps, 1>(result, out);
    keeps_columns ? filter_with<1, kTaps>(result, out) : filter_with<kTaps, kTaps>(result, out);
  }

  Shape shape_;
  std::ptrdiff_t stride_;
  Affine affine_;
  Pixel fill_ = 0;
  /// The first within the border.
  const Pixel* pixels_ = nullptr;
};

}  // namespace

void warp_image(const ImageView& image, const Affine& affine, const Sampler& sampler,
                const PackedImage& out) {
  thread_local Buffer source;
  thread_local Buffer warped;
  auto* pixels = reinterpret_cast<Pixel*>(warped.resize(sizeof(Pixel) * out.shape.pixels()));
  Warper(image, affine, sampler.fill, source).run(sampler.interpolation, out.shape, pixels);
  if (out.shape.channels == 1) {
    std::copy_n(pixels, out.shape.pixels(), out.data);
  } else {
    split_channels({warped.data(), std::ptrdiff_t{4} * out.shape.width}, out);
  }
  source.trim();
  warped.trim();
}

}  // namespace stoker::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::ops {

HWY_EXPORT(warp_image);

void warp(Canvas& canvas, const Affine& affine, int width, int height, const Sampler& sampler) {
  canvas.redraw({width, height, canvas.shape().channels},
                [&](const ImageView& image, const PackedImage& out) {
                  HWY_DYNAMIC_DISPATCH(warp_image)(image, affine, sampler, out);
                });
}

}  // namespace stoker::ops
#endif
