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

#include "server/image/vector_ops-inl.h"

/// A box of whole pixels, and a part of one more at each end. Weights have 24 bits.
class BoxFilter {
 public:
  explicit BoxFilter(float radius)
      : reach_(static_cast<int>(radius)),
        whole_weight_(static_cast<std::uint32_t>((1 << 24) / (radius * 2 + 1))),
        end_weight_(((1U << 24) - (2 * reach_ + 1) * whole_weight_) / 2) {}

  int margin() const { return reach_ + 1; }

  /// `line_at` gives the levels that lie so many pixels further along the axis.
  template <class LineAt>
  HWY_INLINE void apply(const LineAt& line_at, int width, std::uint8_t* out) const {
    if (reach_ == 0) return apply_with<0>(line_at, width, out);
    reach_ == 1 ? apply_with<1>(line_at, width, out) : apply_with<-1>(line_at, width, out);
  }

 private:
  /// kReach is negative where it is not known at compile time.
  template <int kReach, class LineAt>
  HWY_INLINE void apply_with(const LineAt& line_at, int width, std::uint8_t* out) const {
    const int reach = kReach < 0 ? reach_ : kReach;
    const BoxFilter own = *this;
    for (int x = 0; x < width; x += kVectorBytes) {
      Shorts halves[2];
      STOKER_UNROLL
      for (int half = 0; half < 2; ++half) {
        const auto at = [&](int distance) HWY_ATTR {
          return widen_half(kWords, hn::LoadU(kLevels, line_at(distance) + x), half);
        };
        Words box = at(0);
        for (int distance = 1; distance <= reach; ++distance) box += at(-distance) + at(distance);
        halves[half] = own.weigh(box, at(-reach - 1) + at(reach + 1));
      }
      hn::StoreU(narrow_to_levels(halves[0], halves[1]), kLevels, out + x);
    }
  }

  /// Only the upper half of the 32-bit sum is formed, with the carry from the lower.
  HWY_INLINE Shorts weigh(Words box, Words ends) const {
    const auto part = [](std::uint32_t bits)
                          HWY_ATTR { return hn::Set(kWords, static_cast<std::uint16_t>(bits)); };
    const Words low = box * part(whole_weight_);
    const Words other_low = ends * part(end_weight_);
    const Words no_carry =
        hn::VecFromMask(kWords, hn::SaturatedAdd(low, other_low) == low + other_low);
    const Words high = box * part(whole_weight_ >> 16) + hn::MulHigh(box, part(whole_weight_)) +
                       ends * part(end_weight_ >> 16) + hn::MulHigh(ends, part(end_weight_));
    return hn::BitCast(kShorts, hn::ShiftRight<8>(high + no_carry + part(1 + 128)));
  }

  int reach_;
  std::uint32_t whole_weight_;
  std::uint32_t end_weight_;
};

}  // namespace

void box_blur_across(const ImageView image, float radius, int passes, const PackedImage out) {
  // A row that was just written could not be read at an offset without a stall.
  constexpr int kRowsAtOnce = 8;
  const BoxFilter filter(radius);
  const auto [width, height, channels] = image.shape;
  const int margin = filter.margin();
  const std::ptrdiff_t stride_bytes = width + 2 * margin + kVectorBytes;
  std::vector<std::uint8_t> memory(2 * stride_bytes * kRowsAtOnce);
  const auto line_of = [&](int pass, int y) HWY_ATTR {
    return &memory[(pass % 2 * kRowsAtOnce + y) * stride_bytes + margin];
  };
  for (int channel = 0; channel < channels; ++channel) {
    for (int top = 0; top < height; top += kRowsAtOnce) {
      const int rows = std::min(kRowsAtOnce, height - top);
      for (int y = 0; y < rows; ++y) std::memcpy(line_of(0, y), image.row(channel, top + y), width);
      for (int pass = 0; pass < passes; ++pass) {
        for (int y = 0; y < rows; ++y) {
          std::uint8_t* line = line_of(pass, y);
          for (int i = 0; i < margin; ++i) {
            line[-1 - i] = line[0];
            line[out.shape.width + i] = line[out.shape.width - 1];
          }
        }
        for (int y = 0; y < rows; ++y) {
          filter.apply([line = line_of(pass, y)](int distance) HWY_ATTR { return line + distance; },
                       width, pass + 1 < passes ? line_of(pass + 1, y) : out.row(channel, top + y));
        }
      }
    }
  }
}

void box_blur_down(const ImageView image, float radius, const PackedImage out) {
  const BoxFilter filter(radius);
  for (int channel = 0; channel < image.shape.channels; ++channel) {
    for (int y = 0; y < image.shape.height; ++y) {
      const auto row_at = [=](int distance) HWY_ATTR {
        return image.row(channel, std::min(std::max(y + distance, 0), image.shape.height - 1));
      };
      filter.apply(row_at, image.shape.width, out.row(channel, y));
    }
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
    canvas.redraw(canvas.shape(), [&](const ImageView& image, const PackedImage& out) {
      HWY_DYNAMIC_DISPATCH(box_blur_across)(image, radius_x, passes, out);
    });
  }
  for (int pass = 0; pass < passes && radius_y > 0; ++pass) {
    canvas.redraw(canvas.shape(), [&](const ImageView& image, const PackedImage& out) {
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
