#include "server/ops/operations.h"

#include "common/fail.h"
#include "common/span_of.h"
#include "server/ops/alpha.h"
#include "server/ops/blur.h"
#include "server/ops/box_blur.h"
#include "server/ops/checks.h"
#include "server/ops/histogram.h"
#include "server/ops/hue.h"
#include "server/ops/tone.h"
#include "server/ops/warp.h"

namespace stoker::ops {
namespace {

using proto::Operation;

Color color_of(std::span<const int> levels) {
  Color color{};
  for (std::size_t channel = 0; channel < color.size() && !levels.empty(); ++channel) {
    color[channel] = levels[channel % levels.size()];
  }
  return color;
}

Shape padded_shape(const proto::Padding& pad, const Shape& before) {
  for (const int side : {pad.left(), pad.top(), pad.right(), pad.bottom()}) {
    check_range("the padding", side, 0, kMaxSide);
  }
  check_range("the padding mode", pad.mode(), 0, proto::Padding::Mode_MAX);
  check_fill("the padding's fill", span_of(pad.fill()), before);
  if (before.width == 0) return before;
  return checked_resize(before, std::int64_t{before.width} + pad.left() + pad.right(),
                        std::int64_t{before.height} + pad.top() + pad.bottom());
}

Shape warped_shape(const Operation::Warp& warp, const Shape& before) {
  // Far beyond any use, and far from where a point's coordinates could overflow.
  constexpr double kMaxTerm = 1e100;
  if (warp.matrix_size() != 6) {
    fail<ConfigError>("a warp's matrix has {} terms, not 6", warp.matrix_size());
  }
  for (const double term : warp.matrix()) check_range("a warp's term", term, -kMaxTerm, kMaxTerm);
  check_interpolation(warp.interpolation());
  check_fill("a warp's fill", span_of(warp.fill()), before);
  return checked_resize({.channels = before.channels}, warp.size().width(), warp.size().height());
}

Shape resized_shape(const Operation::Resize& resize, const Shape& before) {
  check_range("a resize's arithmetic", resize.arithmetic(), 0, Operation::Resize::Arithmetic_MAX);
  const bool is_pillows = resize.arithmetic() == Operation::Resize::PILLOW_WIDTH_FIRST ||
                          resize.arithmetic() == Operation::Resize::PILLOW_HEIGHT_FIRST;
  check_range("the interpolation", resize.interpolation(), 0,
              is_pillows ? proto::Interpolation_MAX : proto::BICUBIC);
  if (!resize.box().empty()) {
    if (resize.box_size() != 4 || !is_pillows) {
      throw ConfigError("a resize's box has four sides, and needs Pillow's arithmetic");
    }
    const bool is_known = before.width > 0;
    check_interval("a resize's box", resize.box(0), resize.box(2), 0,
                   is_known ? before.width : kMaxPixels);
    check_interval("a resize's box", resize.box(1), resize.box(3), 0,
                   is_known ? before.height : kMaxPixels);
  }
  return checked_resize(before, resize.size().width(), resize.size().height());
}

void resize(const Operation::Resize& resize, Geometry& geometry) {
  const auto shown = [&](int axis) -> std::optional<Extent> {
    if (resize.box().empty()) return std::nullopt;
    return Extent{resize.box(axis), resize.box(axis + 2)};
  };
  geometry.resize(resize.size().width(), resize.size().height(),
                  {static_cast<Interpolation>(resize.interpolation()),
                   static_cast<Arithmetic>(resize.arithmetic())},
                  shown(0), shown(1));
}

Shape shape_with_alpha(Operation::Alpha change, const Shape& before) {
  check_range("the change of alpha", change, 0, Operation::Alpha_MAX);
  if (before.channels != (change == Operation::ADD ? 3 : 4)) {
    fail<ConfigError>("that change of alpha does not suit {} channel(s)", before.channels);
  }
  return {before.width, before.height, change == Operation::DROP ? 3 : 4};
}

bool takes_alpha(const Operation& operation) {
  return operation.has_crop() || operation.has_flip() || operation.has_resize() ||
         operation.has_pad() || operation.has_alpha() ||
         (operation.has_warp() && operation.warp().interpolation() == proto::NEAREST);
}

void paint(const Operation::Paint& paint, Canvas& canvas) {
  const PackedImage image = canvas.pixels();
  const Color color = color_of(span_of(paint.fill()));
  const proto::Box& box = paint.box();
  for (int channel = 0; channel < image.shape.channels; ++channel) {
    for (int y = box.top(); y < box.top() + box.height(); ++y) {
      std::fill_n(image.row(channel, y) + box.left(), box.width(), color[channel]);
    }
  }
}

}  // namespace

void check_box(const proto::Box& box, const Shape& image, int least_side) {
  const auto fits = [&](std::int64_t begin, int size, int image_size) {
    return begin >= 0 && size >= least_side &&
           begin + size <= (image.width == 0 ? kMaxPixels : image_size);
  };
  if (fits(box.left(), box.width(), image.width) && fits(box.top(), box.height(), image.height) &&
      (image.width > 0 || std::int64_t{box.width()} * box.height() <= kMaxPixels)) {
    return;
  }
  fail<ConfigError>("the box of {} x {} at row {} and column {} does not lie within the image{}",
                    box.height(), box.width(), box.top(), box.left(),
                    image.width == 0 ? "" : fmt::format(" of {} x {}", image.height, image.width));
}

Shape result_shape(const Operation& operation, const Shape& before) {
  if (before.channels == 4 && !takes_alpha(operation)) {
    throw ConfigError("an image with alpha can only be cropped, flipped, padded and resized");
  }
  switch (operation.kind_case()) {
    case Operation::kCrop:
      check_box(operation.crop(), before, 1);
      return {operation.crop().width(), operation.crop().height(), before.channels};
    case Operation::kFlip:
      check_range("a flip's axis", operation.flip(), 0, Operation::Axis_MAX);
      return before;
    case Operation::kResize:
      return resized_shape(operation.resize(), before);
    case Operation::kPad:
      return padded_shape(operation.pad(), before);
    case Operation::kWarp:
      return warped_shape(operation.warp(), before);
    case Operation::kBrightness:
    case Operation::kContrast:
    case Operation::kSaturation:
    case Operation::kSharpness:
      // The three that are not set read as 0.
      check_range("an enhancement's factor",
                  operation.brightness() + operation.contrast() + operation.saturation() +
                      operation.sharpness(),
                  -kHuge, kHuge);
      return before;
    case Operation::kHue:
      check_range("the shift of hue", operation.hue(), -0.5, 0.5);
      return before;
    case Operation::kGrayscale:
      if (operation.grayscale() != 1 && operation.grayscale() != 3) {
        fail<ConfigError>("a gray image has 1 or 3 channels, not {}", operation.grayscale());
      }
      return {before.width, before.height, operation.grayscale()};
    case Operation::kBlur:
      check_kernel(operation.blur().kernel());
      check_range("the blur's sigma", operation.blur().sigma(), kTiny, kHuge);
      return before;
    case Operation::kSolarize:
      check_range("the threshold", operation.solarize(), -kHuge, kHuge);
      return before;
    case Operation::kPosterize:
      check_range("bits", operation.posterize(), 0, 8);
      return before;
    case Operation::kAutocontrast:
    case Operation::kEqualize:
      return before;
    case Operation::kPaint:
      check_box(operation.paint().box(), before, 0);
      check_fill("the paint", span_of(operation.paint().fill()), before);
      return before;
    case Operation::kLookUp:
      if (std::ssize(operation.look_up()) != std::int64_t{256} * before.channels) {
        throw ConfigError("a table to look levels up in needs 256 for each channel");
      }
      return before;
    case Operation::kBoxBlur:
      check_range("a blur's radius", operation.box_blur().radius_x(), 0, kMaxBoxBlurRadius);
      check_range("a blur's radius", operation.box_blur().radius_y(), 0, kMaxBoxBlurRadius);
      return before;
    case Operation::kAlpha:
      return shape_with_alpha(operation.alpha(), before);
    case Operation::KIND_NOT_SET:
      break;
  }
  throw ConfigError("an operation is unknown to this daemon; use the stokerd of your client");
}

void apply(const Operation& operation, Canvas& canvas) {
  const Shape after = result_shape(operation, canvas.shape());
  Geometry& geometry = canvas.geometry();
  switch (operation.kind_case()) {
    case Operation::kCrop:
      return geometry.crop(
          {{operation.crop().left(), after.width}, {operation.crop().top(), after.height}});
    case Operation::kFlip:
      return operation.flip() == Operation::VERTICAL ? geometry.flip_vertically()
                                                     : geometry.flip_horizontally();
    case Operation::kResize:
      return resize(operation.resize(), geometry);
    case Operation::kPad: {
      const proto::Padding& pad = operation.pad();
      return geometry.pad(pad.left(), pad.top(), pad.right(), pad.bottom(),
                          static_cast<PadMode>(pad.mode()), color_of(span_of(pad.fill())));
    }
    case Operation::kWarp: {
      Affine affine;
      std::ranges::copy(operation.warp().matrix(), affine.terms.begin());
      return warp(canvas, affine, after.width, after.height,
                  {static_cast<Interpolation>(operation.warp().interpolation()),
                   color_of(span_of(operation.warp().fill()))});
    }
    case Operation::kBrightness:
      return adjust_brightness(canvas, operation.brightness());
    case Operation::kContrast:
      return adjust_contrast(canvas, operation.contrast());
    case Operation::kSaturation:
      return adjust_saturation(canvas, operation.saturation());
    case Operation::kSharpness:
      return adjust_sharpness(canvas, operation.sharpness());
    case Operation::kHue:
      return shift_hue(canvas, operation.hue());
    case Operation::kGrayscale:
      return make_gray(canvas, after.channels);
    case Operation::kBlur:
      return gaussian_blur(canvas, operation.blur().kernel().width(),
                           operation.blur().kernel().height(), operation.blur().sigma());
    case Operation::kSolarize:
      return solarize(canvas, operation.solarize());
    case Operation::kPosterize:
      return posterize(canvas, operation.posterize());
    case Operation::kAutocontrast:
      return stretch_contrast(canvas);
    case Operation::kEqualize:
      return equalize(canvas);
    case Operation::kPaint:
      return paint(operation.paint(), canvas);
    case Operation::kLookUp:
      return look_up_levels(canvas, bytes_of(operation.look_up()));
    case Operation::kBoxBlur: {
      const Operation::BoxBlur& blur = operation.box_blur();
      return (blur.is_gaussian() ? gaussian_box_blur : box_blur)(canvas, blur.radius_x(),
                                                                 blur.radius_y());
    }
    case Operation::kAlpha:
      if (operation.alpha() == Operation::MULTIPLY) return multiply_by_alpha(canvas);
      if (operation.alpha() == Operation::DIVIDE) return divide_by_alpha(canvas);
      return set_alpha_channel(canvas, after.channels == 4);
    case Operation::KIND_NOT_SET:
      return;
  }
}

}  // namespace stoker::ops
