#include "server/ops/warp.h"

#include <algorithm>
#include <cmath>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/ops/warp.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::ops::HWY_NAMESPACE {
namespace {

/// A run of pixels is placed, fetched and weighed in separate loops, so that each vectorises.
constexpr int kRun = 32;

template <class Pixel>
struct Warper {
  const Pixel* pixels;
  int width;
  int height;
  Pixel fill;
  Affine affine;
  Shape result;

  HWY_INLINE Pixel pick(std::int64_t x, std::int64_t y) const {
    return x >= 0 && x < width && y >= 0 && y < height ? pixels[y * width + x] : fill;
  }

  /// Without turn or shear, Pillow adds up its steps in doubles.
  void scale_nearest(Pixel* out) const {
    const auto& terms = affine.terms;
    const auto index = [](double at)
                           HWY_ATTR { return at < 0 ? -1 : static_cast<int>(std::min(at, 2e9)); };
    double from_y = terms[5] + terms[4] * 0.5;
    for (int y = 0; y < result.height; ++y, from_y += terms[4]) {
      double from_x = terms[2] + terms[0] * 0.5;
      for (int x = 0; x < result.width; ++x, from_x += terms[0])
        *out++ = pick(index(from_x), index(from_y));
    }
  }

  /// Otherwise in 16.16 fixed point.
  void turn_nearest(Pixel* HWY_RESTRICT out) const {
    const auto& terms = affine.terms;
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
        out[x] = pick((from_x + x * step_x) >> 16, (from_y + x * step_y) >> 16);
      }
    }
  }

  template <int kTaps>
  static HWY_INLINE double weigh(const double (&v)[kTaps], double part) {
    if constexpr (kTaps == 1) {
      return v[0];
    } else if constexpr (kTaps == 2) {
      return v[0] + (v[1] - v[0]) * part;
    } else {
      const double squared = 2 * (v[0] - v[1]) + v[2] - v[3];
      const double cubed = -v[0] + v[1] - v[2] + v[3];
      return v[1] + part * (-v[0] + v[2] + part * (squared + part * cubed));
    }
  }

  template <int kAcross, int kDown>
  void filter_run(int left, int y, Pixel* HWY_RESTRICT out) const {
    double part_x[kRun];
    double part_y[kRun];
    int columns[kAcross][kRun];
    int rows[kDown][kRun];
    int is_inside[kRun];
    for (int i = 0; i < kRun; ++i) {
      const Point from = affine(left + i + 0.5, y + 0.5);
      // NOLINTNEXTLINE(readability-implicit-bool-conversion): without branches.
      is_inside[i] = (from.x >= 0) & (from.x < width) & (from.y >= 0) & (from.y < height);
      const double at_x = std::min<double>(std::max(from.x, 0.0), width) - 0.5;
      const double at_y = std::min<double>(std::max(from.y, 0.0), height) - 0.5;
      const int column = static_cast<int>(at_x + 1) - 1;
      const int row = static_cast<int>(at_y + 1) - 1;
      part_x[i] = at_x - column;
      part_y[i] = at_y - row;
      for (int tap = 0; tap < kAcross; ++tap) {
        columns[tap][i] = std::min(std::max(column + tap - (kAcross - 1) / 2, 0), width - 1);
      }
      for (int tap = 0; tap < kDown; ++tap) {
        rows[tap][i] = std::min(std::max(row + tap - (kDown - 1) / 2, 0), height - 1) * width;
      }
    }
    std::uint32_t near[kDown][kAcross][kRun];
    for (int i = 0; i < kRun; ++i) {
      for (int row = 0; row < kDown; ++row) {
        const Pixel* line = pixels + rows[row][i];
        for (int tap = 0; tap < kAcross; ++tap) near[row][tap][i] = line[columns[tap][i]];
      }
    }
    std::uint32_t mixed[kRun] = {};
    for (int shift = 0; shift < (sizeof(Pixel) == 1 ? 8 : 24); shift += 8) {
      for (int i = 0; i < kRun; ++i) {
        double lines[kDown];
        for (int row = 0; row < kDown; ++row) {
          double levels[kAcross];
          for (int tap = 0; tap < kAcross; ++tap)
            levels[tap] = static_cast<int>(near[row][tap][i] >> shift & 255);
          lines[row] = weigh(levels, part_x[i]);
        }
        mixed[i] |= std::min(std::max(static_cast<int>(weigh(lines, part_y[i])), 0), 255) << shift;
      }
    }
    const int count = std::min(kRun, result.width - left);
    for (int i = 0; i < count; ++i) out[i] = is_inside[i] != 0 ? mixed[i] : fill;
  }

  template <int kTaps>
  void filter(Pixel* out) const {
    // A shear or a shift along one axis meets the other at pixels' centres, where one tap counts.
    const auto& terms = affine.terms;
    const bool keeps_columns = terms[0] == 1 && terms[1] == 0 && terms[2] == std::floor(terms[2]);
    const bool keeps_rows = terms[4] == 1 && terms[3] == 0 && terms[5] == std::floor(terms[5]);
    const auto run = keeps_rows      ? &Warper::filter_run<kTaps, 1>
                     : keeps_columns ? &Warper::filter_run<1, kTaps>
                                     : &Warper::filter_run<kTaps, kTaps>;
    for (int y = 0; y < result.height; ++y, out += result.width) {
      for (int x = 0; x < result.width; x += kRun) (this->*run)(x, y, out + x);
    }
  }

  void run(Interpolation interpolation, Pixel* out) const {
    if (interpolation == Interpolation::kNearest) {
      return affine.terms[1] == 0 && affine.terms[3] == 0 ? scale_nearest(out) : turn_nearest(out);
    }
    interpolation == Interpolation::kBilinear ? filter<2>(out) : filter<4>(out);
  }
};

template <class Pixel>
void warp_pixels(const ImageView& image, const Affine& affine, const Shape& result,
                 const Sampler& sampler, std::uint8_t* out) {
  Warper<Pixel> warper{reinterpret_cast<const Pixel*>(image.data),
                       image.shape.width,
                       image.shape.height,
                       0,
                       affine,
                       result};
  std::memcpy(&warper.fill, sampler.fill.data(), sizeof(Pixel));
  warper.run(sampler.interpolation, reinterpret_cast<Pixel*>(out));
}

}  // namespace

void warp_image(const ImageView& image, const Affine& affine, const Shape& result,
                const Sampler& sampler, std::uint8_t* out) {
  (result.channels == 1 ? warp_pixels<std::uint8_t>
                        : warp_pixels<std::uint32_t>)(image, affine, result, sampler, out);
}

}  // namespace stoker::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::ops {

HWY_EXPORT(warp_image);

void warp(Canvas& canvas, const Affine& affine, int width, int height, const Sampler& sampler) {
  const Shape result{width, height, canvas.shape().channels};
  canvas.redraw(result, [&](const ImageView& image, std::uint8_t* out) {
    HWY_DYNAMIC_DISPATCH(warp_image)(image, affine, result, sampler, out);
  });
}

}  // namespace stoker::ops
#endif
