// The loops are plain, and the compiler vectorises them for each target.

#include "server/ops/box_blur.h"

#include <cmath>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/ops/box_blur.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::ops::HWY_NAMESPACE {
namespace {

/// A box of whole pixels, and a part of one more at each end. Weights have 24 bits.
class BoxFilter {
 public:
  BoxFilter(float radius, std::ptrdiff_t count)
      : reach_(static_cast<int>(radius)),
        whole_weight_(static_cast<std::uint32_t>((1 << 24) / (radius * 2 + 1))),
        end_weight_(((1U << 24) - (2 * reach_ + 1) * whole_weight_) / 2),
        sums_(count) {}

  int margin() const { return reach_ + 1; }

  /// `line_at` gives the levels that lie so many pixels further along the axis.
  template <class LineAt>
  HWY_INLINE void apply(const LineAt& line_at, std::uint8_t* HWY_RESTRICT out) {
    const std::ptrdiff_t count = std::ssize(sums_);
    std::uint16_t* HWY_RESTRICT sums = sums_.data();
    std::copy_n(line_at(0), count, sums);
    for (int distance = 1; distance <= reach_; ++distance) {
      const std::uint8_t* before = line_at(-distance);
      const std::uint8_t* after = line_at(distance);
      for (std::ptrdiff_t i = 0; i < count; ++i) sums[i] += before[i] + after[i];
    }
    const std::uint8_t* first = line_at(-margin());
    const std::uint8_t* last = line_at(margin());
    const std::uint32_t whole = whole_weight_;
    const std::uint32_t end = end_weight_;
    for (std::ptrdiff_t i = 0; i < count; ++i) {
      out[i] = (sums[i] * whole + (first[i] + last[i]) * end + (1U << 23)) >> 24;
    }
  }

 private:
  int reach_;
  std::uint32_t whole_weight_;
  std::uint32_t end_weight_;
  std::vector<std::uint16_t> sums_;
};

}  // namespace

void box_blur_across(std::uint8_t* pixels, const Shape shape, float radius, int passes) {
  const std::ptrdiff_t step = shape.pixel_bytes();
  const std::ptrdiff_t count = shape.row_bytes();
  BoxFilter filter(radius, count);
  std::vector<std::uint8_t> memory(count + 2 * step * filter.margin());
  std::uint8_t* line = memory.data() + step * filter.margin();
  for (int turn = 0; turn < shape.height * passes; ++turn) {
    std::uint8_t* row = pixels + turn / passes * count;
    std::memcpy(line, row, count);
    for (std::ptrdiff_t i = 0; i < step * filter.margin(); ++i) {
      memory[i] = row[i & (step - 1)];
      line[count + i] = row[count - step + (i & (step - 1))];
    }
    filter.apply([&](int distance) HWY_ATTR { return line + distance * step; }, row);
  }
}

void box_blur_down(const ImageView image, float radius, std::uint8_t* out) {
  BoxFilter filter(radius, image.shape.row_bytes());
  for (int y = 0; y < image.shape.height; ++y, out += image.shape.row_bytes()) {
    const auto row_at = [&](int distance) HWY_ATTR {
      return image.row(std::clamp(y + distance, 0, image.shape.height - 1));
    };
    filter.apply(row_at, out);
  }
}

}  // namespace stoker::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::ops {

HWY_EXPORT(box_blur_across);
HWY_EXPORT(box_blur_down);

namespace {

constexpr int kGaussianPasses = 3;

void blur_in_passes(Canvas& canvas, float radius_x, float radius_y, int passes) {
  if (radius_x > 0) {
    HWY_DYNAMIC_DISPATCH(box_blur_across)(canvas.pixels(), canvas.shape(), radius_x, passes);
  }
  for (int pass = 0; pass < passes && radius_y > 0; ++pass) {
    canvas.redraw(canvas.shape(), [&](const ImageView& image, std::uint8_t* out) {
      HWY_DYNAMIC_DISPATCH(box_blur_down)(image, radius_y, out);
    });
  }
}

/// After Gwosdek et al., "Theoretical foundations of Gaussian convolution by extended box
/// filtering". Pillow's mix of floats and doubles shows in the weights.
float box_radius_for(float sigma) {
  const float variance = sigma * sigma / kGaussianPasses;
  const auto length = static_cast<float>(std::sqrt(12.0 * variance + 1));
  const auto whole = static_cast<float>(std::floor((length - 1.0) / 2));
  const float next = whole + 1;
  return whole + (2 * whole + 1) * (whole * next - 3 * variance) / (6 * (variance - next * next));
}

}  // namespace

void box_blur(Canvas& canvas, float radius_x, float radius_y) {
  blur_in_passes(canvas, radius_x, radius_y, 1);
}

void gaussian_box_blur(Canvas& canvas, float sigma_x, float sigma_y) {
  blur_in_passes(canvas, box_radius_for(sigma_x), box_radius_for(sigma_y), kGaussianPasses);
}

}  // namespace stoker::ops
#endif
