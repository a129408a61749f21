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

#include "server/image/vector_ops-inl.h"

constexpr std::ptrdiff_t kFloatLanes = hn::MaxLanes(kFloats);
/// So many vectors are summed side by side, since each sum waits for its last addition.
constexpr int kAtOnce = 4;
constexpr hn::Rebind<std::uint8_t, decltype(kFloats)> kNarrow;

HWY_INLINE int mirrored(int index, int size) {
  return index < size ? std::abs(index) : 2 * (size - 1) - index;
}

/// `pair_at(tap, x)` gives the sum of the two that lie so far to either side.
template <class PairAt, class Store>
HWY_INLINE void filter_line(std::span<const float> weights, float start, int width,
                            const PairAt& pair_at, const Store& store) {
  for (std::ptrdiff_t x = 0; x < width; x += kAtOnce * kFloatLanes) {
    Floats sums[kAtOnce];
    STOKER_UNROLL
    for (Floats& sum : sums) sum = hn::Set(kFloats, start);
    for (int tap = 0; tap < std::ssize(weights); ++tap) {
      const Floats weight = hn::Set(kFloats, tap == 0 ? weights[0] / 2 : weights[tap]);
      STOKER_UNROLL
      for (int i = 0; i < kAtOnce; ++i) sums[i] += weight * pair_at(tap, x + i * kFloatLanes);
    }
    STOKER_UNROLL
    for (int i = 0; i < kAtOnce; ++i) store(sums[i], x + i * kFloatLanes);
  }
}

}  // namespace

/// The weights go from the kernel's middle outwards.
void blur_plane(const ImageView image, int channel, std::span<const float> across,
                std::span<const float> down, std::uint8_t* out) {
  const int width = image.shape.width;
  const int height = image.shape.height;
  std::vector<float> memory(width + 2 * across.size() + kAtOnce * kFloatLanes);
  float* const line = memory.data() + across.size();
  for (int y = 0; y < height; ++y, out += width) {
    const auto levels_at = [&](int row, std::ptrdiff_t x) HWY_ATTR {
      return hn::PromoteTo(kInts,
                           hn::LoadU(kNarrow, image.row(channel, mirrored(row, height)) + x));
    };
    filter_line(
        down, 0, width,
        [&](int tap, std::ptrdiff_t x) HWY_ATTR {
          return hn::ConvertTo(kFloats, levels_at(y - tap, x) + levels_at(y + tap, x));
        },
        [&](Floats sum, std::ptrdiff_t x) HWY_ATTR { hn::StoreU(sum, kFloats, line + x); });
    for (int tap = 1; tap < std::ssize(across); ++tap) {
      line[-tap] = line[tap];
      line[width - 1 + tap] = line[width - 1 - tap];
    }
    filter_line(
        across, 0.5F, width,
        [&](int tap, std::ptrdiff_t x) HWY_ATTR {
          return hn::LoadU(kFloats, line + x - tap) + hn::LoadU(kFloats, line + x + tap);
        },
        [&](Floats sum, std::ptrdiff_t x) HWY_ATTR {
          hn::StoreU(hn::DemoteTo(kNarrow, hn::ConvertTo(kInts, sum)), kNarrow, out + x);
        });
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

HWY_EXPORT(blur_plane);

void gaussian_blur(Canvas& canvas, int kernel_width, int kernel_height, double sigma) {
  const Shape shape = canvas.shape();
  if (kernel_width / 2 >= shape.width || kernel_height / 2 >= shape.height) {
    fail<ConfigError>("GaussianBlur's kernel_size of ({}, {}) is too large for {} x {} pixels",
                      kernel_width, kernel_height, shape.height, shape.width);
  }
  const std::vector<float> across = half_kernel(kernel_width, sigma);
  const std::vector<float> down = half_kernel(kernel_height, sigma);
  canvas.redraw(shape, [&](const ImageView& image, const PackedImage& out) {
    for (int channel = 0; channel < shape.channels; ++channel) {
      HWY_DYNAMIC_DISPATCH(blur_plane)(image, channel, across, down, out.plane(channel));
    }
  });
}

}  // namespace stoker::ops
#endif
