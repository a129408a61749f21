#include "server/ops/blur.h"

#include <cmath>
#include <numeric>
#include <vector>

#include "common/fail.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/ops/blur.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::ops::HWY_NAMESPACE {
namespace {

HWY_INLINE int mirrored(int index, int size) {
  return index < size ? std::abs(index) : 2 * (size - 1) - index;
}

template <class Level, class Sum>
HWY_INLINE void add_pair(const Level* before, const Level* after, float weight,
                         std::ptrdiff_t count, Sum* HWY_RESTRICT sums) {
  for (std::ptrdiff_t i = 0; i < count; ++i)
    sums[i] += weight * static_cast<float>(before[i] + after[i]);
}

}  // namespace

/// The weights go from the kernel's middle outwards.
void blur_rows(const ImageView image, std::span<const float> across, std::span<const float> down,
               std::uint8_t* HWY_RESTRICT out) {
  const auto [width, height, channels] = image.shape;
  const std::ptrdiff_t step = image.shape.pixel_bytes();
  const std::ptrdiff_t count = image.shape.row_bytes();
  const std::ptrdiff_t margin = std::ssize(across) * step;
  std::vector<float> memory(2 * count + 2 * margin);
  float* sums = memory.data();
  float* line = sums + count + margin;
  for (int y = 0; y < height; ++y, out += count) {
    std::fill_n(line, count, 0.0F);
    for (int tap = 0; tap < std::ssize(down); ++tap) {
      add_pair(image.row(mirrored(y - tap, height)), image.row(mirrored(y + tap, height)),
               tap == 0 ? down[0] / 2 : down[tap], count, line);
    }
    std::fill_n(sums, count, 0.5F);
    for (int tap = 1; tap < std::ssize(across); ++tap) {
      std::copy_n(line + tap * step, step, line - tap * step);
      std::copy_n(line + (width - 1 - tap) * step, step, line + (width - 1 + tap) * step);
    }
    for (int tap = 0; tap < std::ssize(across); ++tap) {
      add_pair(line - tap * step, line + tap * step, tap == 0 ? across[0] / 2 : across[tap], count,
               sums);
    }
    for (std::ptrdiff_t i = 0; i < count; ++i) out[i] = static_cast<int>(sums[i]);
  }
}

}  // namespace stoker::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::ops {
namespace {

std::vector<float> half_kernel(int side, double sigma) {
  // All taps that weigh less add up to far under a level.
  constexpr double kNegligible = 1e-7;
  std::vector<float> weights;
  for (int tap = 0; tap <= side / 2; ++tap) {
    const double weight = std::exp(-0.5 * tap * tap / (sigma * sigma));
    if (weight >= kNegligible) weights.push_back(static_cast<float>(weight));
  }
  const double sum = 2 * std::accumulate(weights.begin(), weights.end(), 0.0) - 1;
  for (float& weight : weights) weight = static_cast<float>(weight / sum);
  return weights;
}

}  // namespace

HWY_EXPORT(blur_rows);

void gaussian_blur(Canvas& canvas, int kernel_width, int kernel_height, double sigma) {
  const Shape shape = canvas.shape();
  if (kernel_width / 2 >= shape.width || kernel_height / 2 >= shape.height) {
    fail<ConfigError>("GaussianBlur's kernel_size of ({}, {}) is too large for {} x {} pixels",
                      kernel_width, kernel_height, shape.height, shape.width);
  }
  canvas.redraw(shape, [&](const ImageView& image, std::uint8_t* out) {
    HWY_DYNAMIC_DISPATCH(blur_rows)(image, half_kernel(kernel_width, sigma),
                                    half_kernel(kernel_height, sigma), out);
  });
}

}  // namespace stoker::ops
#endif
