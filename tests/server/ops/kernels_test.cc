// Resizing and finishing against their slow twins. tests/system compares them with Pillow.

#include <google/protobuf/text_format.h>

#include <cstring>
#include <numeric>

#include "server/cache/cached_pixels.h"
#include "server/ops/erase_mix.h"
#include "server/ops/finish.h"
#include "server/ops/operations.h"
#include "server/ops/place.h"
#include "server/transform/transform.h"
#include "tests/server/ops/noise_images.h"
#include "tests/support/vector_targets.h"

namespace stoker::ops {
namespace {

/// Along the middle one of three axes.
Levels filter_slowly(const Levels& in, const Filter& filter, int size, int inner) {
  Levels out;
  for (std::size_t outer = 0; outer < in.size(); outer += std::size_t{1} * size * inner) {
    for (int i = 0; i < filter.outputs() * inner; ++i) {
      int sum = 1 << (Filter::kPrecisionBits - 1);
      for (std::size_t at = i / inner; at < filter.weights.size(); at += filter.outputs()) {
        const std::size_t line =
            filter.needed.begin + 2 * filter.first_pairs[i / inner] + at / filter.outputs();
        if (filter.weights[at] != 0)
          sum += filter.weights[at] * in.at(outer + line * inner + i % inner);
      }
      out.push_back(std::clamp(sum >> Filter::kPrecisionBits, 0, 255));
    }
  }
  return out;
}

Levels resize_slowly(const ImageView& image, const Step& step) {
  FilterBuilder x;
  FilterBuilder y;
  x.build(step.x, {{0, step.x.size}}, step.resampling);
  y.build(step.y, {{0, step.y.size}}, step.resampling);
  const auto [width, height, channels] = image.shape;
  if (step.height_first) {
    return filter_slowly(filter_slowly(levels_of(image), y.filter(), height, width * channels),
                         x.filter(), width, channels);
  }
  return filter_slowly(filter_slowly(levels_of(image), x.filter(), width, channels), y.filter(),
                       height, step.x.size * channels);
}

TEST_F(Augment, ResizingEqualsItsSlowTwinWhateverWindowIsAskedFor) {
  Renderer renderer;
  Buffer memory;
  on_every_target([&] {
    for (int trial = 0; trial < 300; ++trial) {
      const ImageView image = noise(trial % 20 == 0 ? 600 : 90);
      Geometry geometry(image.shape);
      geometry.crop(box_in(image.shape));
      if (trial % 2 == 0) geometry.flip_horizontally();
      const int arithmetic = up_to(4) - 1;
      const int filters = arithmetic == 1 || arithmetic == 2 ? 6 : 3;
      geometry.resize(
          up_to(80), up_to(80),
          {static_cast<Interpolation>(up_to(filters) - 1), static_cast<Arithmetic>(arithmetic)});
      if (geometry.steps().empty()) continue;
      MemoryReader whole(image);
      const ImageView result = renderer.render(geometry, whole, memory);
      ASSERT_EQ(levels_of(result), resize_slowly(image, geometry.steps()[0])) << trial;

      const Box window = box_in(result.shape);
      const Levels expected = levels_of(result.crop(window));
      geometry.crop(window);
      MemoryReader part(image);
      ASSERT_EQ(levels_of(renderer.render(geometry, part, memory)), expected) << trial;
    }
  });
}

TEST_F(Augment, PlacingWritesItsFrameAndNothingElseAtAnyAlignment) {
  std::vector<std::uint16_t> table(std::size_t{3} * 256);
  std::iota(table.begin(), table.end(), 1000);
  on_every_target([&] {
    for (int trial = 0; trial < 200; ++trial) {
      const ImageView image = noise(trial % 10 == 0 ? 300 : 20);
      const auto [width, height, channels] = image.shape;
      const Shape shape{width + up_to(3) - 1, height + up_to(3) - 1, channels};
      const Frame frame{shape, trial % 2 == 0, 2, up_to(shape.width - width + 1) - 1,
                        up_to(shape.height - height + 1) - 1};
      const std::int64_t before = up_to(40);
      std::vector<std::uint16_t> found(before + shape.pixels() * channels + 40, 7);
      std::vector<std::uint16_t> expected = found;
      std::fill_n(expected.begin() + before, shape.pixels() * channels, 0);
      const Levels levels = levels_of(image);
      for (int i = 0; i < std::ssize(levels); ++i) {
        const std::int64_t channel = i % channels;
        const std::int64_t pixel =
            (i / channels / width + frame.top) * shape.width + i / channels % width + frame.left;
        const std::int64_t at =
            frame.channels_last ? pixel * channels + channel : channel * shape.pixels() + pixel;
        expected[before + at] = table[256 * channel + levels[i]];
      }
      place_image(image, table.data(), frame, reinterpret_cast<std::uint8_t*>(&found[before]));
      ASSERT_EQ(found, expected) << trial;
    }
  });
}

TEST_F(Augment, WeightsAddUpToOneAndAreTheirDigitsAtEveryScale) {
  FilterBuilder builder;
  for (int trial = 0; trial < 3 * 150 * 60; ++trial) {
    const int inputs = 1 + trial / 3 % 150;
    const int outputs = 1 + trial / 450;
    const auto interpolation = std::array{Interpolation::kBilinear, Interpolation::kBicubic,
                                          Interpolation::kLanczos}[trial % 3];
    const Filter& filter = builder.build({{{0, inputs}}, outputs}, {{0, outputs}}, {interpolation});
    std::int64_t total = 0;
    for (std::size_t at = 0; at < filter.weights.size(); ++at) {
      const std::size_t tap = at / outputs;
      const auto digit = [&](int place) -> int {
        return static_cast<std::int8_t>(filter.digits[tap / 2 * outputs + at % outputs][place] >>
                                        tap % 2 * 8);
      };
      ASSERT_EQ(digit(0) + 64 * (digit(1) + 32 * (digit(2) + 32 * digit(3))), filter.weights[at]);
      total += filter.weights[at];
    }
    // Each was rounded by at most a half.
    ASSERT_LE(std::abs(total - (std::int64_t{outputs} << Filter::kPrecisionBits)),
              std::ssize(filter.weights) / 2)
        << inputs << " " << outputs;
  }
}

TEST_F(Augment, FinishingEqualsTheSharedArithmeticAndWritesNothingElse) {
  Buffer scratch;
  on_every_target([&] {
    for (int trial = 0; trial < 400; ++trial) {
      const ImageView image = noise(30);
      const auto dtype =
          std::array{DType::kUint8, DType::kFloat32, DType::kFloat16, DType::kBfloat16}[trial % 4];
      // These reach float16's subnormals and its infinity.
      const Finishing finishing{
          dtype, up_to(2) == 1, true, {0.485F, 0, 0.4F}, {0.229F, 9e3F, 3e-6F}};
      const Levels levels = levels_of(image);
      const std::size_t bytes = element_bytes(dtype);
      const std::size_t start = up_to(64) * bytes;
      const std::size_t channels = image.shape.channels;

      std::vector<std::uint8_t> expected(start + levels.size() * bytes + 64, 0xa5);
      std::vector<std::uint8_t> found = expected;
      for (std::size_t i = 0; i < levels.size(); ++i) {
        const std::size_t planar = i % channels * image.shape.pixels() + i / channels;
        const std::uint32_t bits =
            finished_bits(finishing, static_cast<int>(i % channels), levels[i]);
        std::memcpy(&expected[start + (finishing.channels_last ? i : planar) * bytes], &bits,
                    bytes);
      }
      finish_image(image, finishing, scratch, &found[start]);
      ASSERT_EQ(found, expected) << trial;
    }
  });
}

TEST_F(Augment, TheUsualTablesGetAFormulaThatWritesTheirBits) {
  Buffer scratch;
  const auto image = PackedImage::in(buffer_, {256, 1, 1});
  std::iota(image.data, image.data + 256, 0);
  for (int trial = 0; trial < 600; ++trial) {
    const auto mean = static_cast<float>(trial % 5 == 0 ? 0 : between(0, 1));
    const auto std = static_cast<float>(between(0.1, 1));
    std::array<float, 256> table{};
    for (int level = 0; level < 256; ++level) {
      const auto value = static_cast<float>(level);
      table[level] = (std::array{value / 255, value * (1.0F / 255), value}[trial % 3] - mean) / std;
    }
    const auto formula = formula_for(table);
    if (!formula) FAIL() << trial;
    on_every_target([&] {
      std::array<float, 256> found{};
      finish_image(image.view(), {&*formula, 1}, false, scratch,
                   reinterpret_cast<std::uint8_t*>(found.data()));
      ASSERT_EQ(found, table) << trial;
    });
    table[up_to(254)] += 0.001F;
    ASSERT_FALSE(formula_for(table));
  }
}

TEST_F(Augment, ErasingAndMixingEqualTheSharedArithmetic) {
  Buffer scratch;
  on_every_target([&] {
    for (int trial = 0; trial < 200; ++trial) {
      const ImageView both = noise(40);
      if (both.shape.height < 2) continue;
      const Shape shape{both.shape.width, both.shape.height / 2, both.shape.channels};
      const ImageView image = both.crop(shape.whole());
      const ImageView partner = both.crop({{0, shape.width}, {shape.height, shape.height}});
      const auto rect = [&] {
        const Box box = box_in(shape);
        return Rect{box.x.begin, box.y.begin, box.x.end(), box.y.end()};
      };
      const auto dtype = std::array{DType::kFloat32, DType::kFloat16, DType::kBfloat16}[trial % 3];
      const Finishing finishing{dtype, up_to(2) == 1, true, {0.5F, 0.4F, 0.3F}, {0.2F, 0.3F, 2}};
      const Erasure partners{rect(), {}, 7, true};
      const EraseMixParams params{{rect(), {1, 2, 3}},
                                  up_to(2) == 1 ? RowMix{rect()} : RowMix{{}, true, 0.3F, 0.7F}};

      const Levels own = levels_of(image);
      const Levels other = levels_of(partner);
      const std::size_t bytes = element_bytes(dtype);
      std::vector<std::uint8_t> expected(own.size() * bytes + 64, 0xa5);
      std::vector<std::uint8_t> found = expected;
      for (int i = 0; i < std::ssize(own); ++i) {
        const int pixel = i / shape.channels;
        const Element at{i % shape.channels, pixel % shape.width, pixel / shape.width};
        const std::uint32_t bits =
            erased_mixed_bits(finishing, params, partners, at, own[i], other[i]);
        const std::size_t place = finishing.channels_last ? i : at.channel * shape.pixels() + pixel;
        std::memcpy(&expected[place * bytes], &bits, bytes);
      }
      finish_erased_mixed(image, params, partner, partners, finishing, scratch, found.data());
      ASSERT_EQ(found, expected) << trial;
    }
  });
}

TEST_F(Augment, ColoursBlursAndWarpsAreTheSameOnEveryTarget) {
  proto::Steps steps;
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(
      R"(transforms { pad { left: 3 top: 3 mode: REFLECT } }
         transforms { color_jitter { contrast { max: 2 } saturation { max: 2 } hue { max: 0.5 } } }
         transforms { gaussian_blur { kernel { width: 7 height: 5 } sigma { min: 0.1 max: 2 } } }
         transforms { random_rotation { degrees { max: 360 } warp { interpolation: BICUBIC } } }
         transforms { rand_augment { operations: 3 bins: 31 } })",
      &steps));
  Canvas canvas;
  std::vector<Levels> first;
  on_every_target([&] {
    random_.seed(2);
    for (std::size_t trial = 0; trial < 200; ++trial) {
      MemoryReader reader(noise(80));
      Random random(0, 0, 0, trial);
      proto::Chain chain;
      transform::ChainBuilder builder(chain, reader.shape(), random, 0);
      transform::Images images{reader.shape()};
      transform::Sequence(steps.transforms(), images).plan(builder);
      canvas.begin(reader);
      for (const proto::Operation& operation : chain.operations()) apply(operation, canvas);
      if (first.size() == trial) first.push_back(levels_of(canvas.view()));
      ASSERT_EQ(levels_of(canvas.view()), first[trial]) << trial;
    }
  });
}

TEST_F(Augment, CachedPixelsComeBackAsTheyWent) {
  Buffer memory;
  on_every_target([&] {
    for (int trial = 0; trial < 100; ++trial) {
      const ImageView image = noise(150);
      const cache::PixelHeader header{image.shape};
      const std::uint32_t size_bytes = header.item_bytes();
      auto& item =
          *new (memory.resize(sizeof(cache::Item) + size_bytes)) cache::Item{0, 0, size_bytes};
      item.data()[size_bytes] = 0xa5;
      MemoryReader source(image);
      store_pixels(header, source, item);
      ASSERT_EQ(item.data()[size_bytes], 0xa5);

      ASSERT_EQ(levels_of(cached_image(item)), levels_of(image));
    }
  });
}

}  // namespace
}  // namespace stoker::ops
