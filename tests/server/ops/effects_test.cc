// Colour steps, blurs and warps against their slow twins. tests/system compares them with Pillow.

#include <fmt/ranges.h>

#include "server/ops/hue.h"
#include "server/ops/operations.h"
#include "tests/server/ops/slow_twins.h"
#include "tests/support/messages.h"
#include "tests/support/vector_targets.h"

namespace stoker::ops {
namespace {

class Effects : public Augment {
 protected:
  std::string any_warp(const Shape& shape) {
    std::array terms{between(0.5, 1.5), between(-1, 1),    between(-5, 5),
                     between(-1, 1),    between(0.5, 1.5), between(-5, 5)};
    // Along one axis, some take a shorter way.
    const int kind = up_to(3);
    if (kind == 1) terms = {1, 0, 2, terms[3], terms[4], terms[5]};
    if (kind == 2) terms = {terms[0], terms[1], terms[2], 0, 1, -1};
    return fmt::format(
        "warp {{ size {{ width: {} height: {} }} matrix: [{}] fill: 9 interpolation: {} }}",
        shape.width, shape.height, fmt::join(terms, ", "), up_to(2) == 1 ? "BILINEAR" : "BICUBIC");
  }

  proto::Operation any_operation(const Shape& shape) {
    const double factor = between(-0.5, 2.5);
    const bool takes_blur = std::min(shape.width, shape.height) > 2;
    const std::array texts{
        fmt::format("brightness: {}", factor),
        fmt::format("contrast: {}", factor),
        fmt::format("saturation: {}", factor),
        fmt::format("sharpness: {}", factor),
        fmt::format("solarize: {}", between(0, 256)),
        fmt::format("posterize: {}", up_to(8)),
        fmt::format("grayscale: {}", shape.channels),
        fmt::format("box_blur {{ radius_x: {} radius_y: {} }}", between(0, 3),
                    between(0, up_to(100))),
        takes_blur
            ? fmt::format("blur {{ kernel {{ width: 5 height: 5 }} sigma: {} }}", between(0.5, 3))
            : "",
        any_warp(shape),
        any_warp(shape),
        std::string("flip: HORIZONTAL"),
        std::string()};
    auto operation = parsed<proto::Operation>(texts[up_to(texts.size()) - 1]);
    if (operation.kind_case() != proto::Operation::KIND_NOT_SET) return operation;
    for (int i = 0; i < 256 * shape.channels; ++i)
      *operation.mutable_look_up() += static_cast<char>(random_());
    return operation;
  }

  /// `color_at` gives the colour at a place in a square of 256.
  template <class ColorAt>
  void expect_hues(int shift, const ColorAt& color_at) {
    const auto image = PackedImage::in(buffer_, {256, 256, 3});
    std::vector<std::uint8_t> expected(3 * image.shape.pixels());
    for (int i = 0; i < 1 << 16; ++i) {
      const auto [red, green, blue] = color_at(i % 256, i / 256);
      const auto turned = turn_hue_slowly(red, green, blue, shift);
      for (int channel = 0; channel < 3; ++channel) {
        image.plane(channel)[i] = std::array{red, green, blue}[channel];
        expected[(channel << 16) + i] = turned[channel];
      }
    }
    on_every_target([&] {
      MemoryReader reader(image.view());
      canvas_.begin(reader);
      shift_hue(canvas_, (shift + 0.5) / 255);
      for (int channel = 0; channel < 3; ++channel) {
        ASSERT_EQ(std::memcmp(canvas_.view().plane(channel), &expected[channel << 16], 1 << 16), 0)
            << shift;
      }
    });
  }

  Canvas canvas_;
};

TEST_F(Effects, AnyChainEqualsItsSlowTwins) {
  on_every_target([&] {
    for (int trial = 0; trial < 400; ++trial) {
      const ImageView image = noise(trial % 3 == 0 ? 5 : trial % 20 == 1 ? 140 : 40);
      Levels expected = levels_of(image);
      MemoryReader reader(image);
      canvas_.begin(reader);
      std::string chain;
      for (int left = up_to(4); left > 0; --left) {
        const proto::Operation operation = any_operation(image.shape);
        chain += fmt::format(" {}", static_cast<int>(operation.kind_case()));
        apply(operation, canvas_);
        expected = apply_slowly(operation, image.shape, expected);
      }
      ASSERT_TRUE(levels_of(canvas_.view()) == expected) << trial << ":" << chain;
    }
  });
}

TEST_F(Effects, EveryColourHasPillowsHueAndSaturation) {
  for (int red = 0; red < 256 && !HasFailure(); ++red) {
    expect_hues(red * 37 % 256, [&](int green, int blue) { return std::array{red, green, blue}; });
  }
}

TEST_F(Effects, EveryHueSaturationAndValueHasPillowsColour) {
  for (int shift = 0; shift < 256 && !HasFailure(); ++shift) {
    expect_hues(shift, [](int one, int other) { return std::array{one, other, other}; });
  }
}

}  // namespace
}  // namespace stoker::ops
