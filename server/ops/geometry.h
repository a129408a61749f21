#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "server/image/image.h"

namespace stoker::ops {

/// The values of these three enums match those of their protobuf counterparts.
enum class Interpolation : std::uint8_t { kBilinear, kNearest, kBicubic, kBox, kHamming, kLanczos };
enum class Arithmetic : std::uint8_t { kPillow, kPillowWidthFirst, kPillowHeightFirst, kTorch };
enum class PadMode : std::uint8_t { kConstant, kEdge, kReflect, kSymmetric };

/// A stretch of one axis of an image, possibly read backwards.
struct AxisView {
  Span span;
  bool flipped = false;

  /// The image's coordinate for the view's.
  int at(int index) const { return flipped ? span.end() - 1 - index : span.begin + index; }
  bool operator==(const AxisView&) const = default;
};

/// The part of an axis that a resize shows. Its filter still reaches the pixels beside that.
struct Extent {
  float begin = 0;
  float end = 0;

  bool operator==(const Extent&) const = default;
};

struct Resampling {
  Interpolation interpolation = Interpolation::kBilinear;
  Arithmetic arithmetic = Arithmetic::kPillow;

  bool operator==(const Resampling&) const = default;
};

/// One pass over pixels, with the crops and flips before it folded into its source.
struct Step {
  struct Axis {
    AxisView source;
    /// Of the whole result, though only a part may be computed.
    int size = 0;
    int pad_before = 0;
    /// Of a resize. None for all of the source.
    std::optional<Extent> shown;

    bool operator==(const Axis&) const = default;
  };

  Axis x;
  Axis y;
  /// Otherwise it pads, perhaps by nothing.
  bool resizes = false;
  bool height_first = false;
  Resampling resampling;
  PadMode pad_mode = PadMode::kConstant;
  Color fill{};
};

/// What is to happen to one image, worked out before any pixel is decoded. Crops and flips cost
/// no step. Two resizes never merge, since that would change the pixels.
class Geometry {
 public:
  explicit Geometry(const Shape& image);

  /// Of the image so far. Boxes are in its coordinates, and must lie inside it.
  Shape shape() const { return {x_.span.size, y_.span.size, channels_}; }
  void crop(const Box& box);
  void flip_horizontally() { x_.flipped = !x_.flipped; }
  void flip_vertically() { y_.flipped = !y_.flipped; }
  /// The results of both must pass checked_resize().
  void resize(int width, int height, Resampling resampling, std::optional<Extent> shown_x = {},
              std::optional<Extent> shown_y = {});
  void pad(int left, int top, int right, int bottom, PadMode mode, Color fill);

  const std::vector<Step>& steps() const { return steps_; }
  /// The result, within the last step's output or else the image.
  const AxisView& x() const { return x_; }
  const AxisView& y() const { return y_; }

 private:
  Step& add_step(int width, int height);

  int channels_;
  AxisView x_;
  AxisView y_;
  std::vector<Step> steps_;
};

}  // namespace stoker::ops
