// The C++ interface, through the shared library and a private daemon.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <thread>

#include "client/nccl/batch_outline.h"
#include "tests/support/noise_dataset.h"

namespace stoker {
namespace {

namespace T = transforms;

class LoaderTest : public testing::Test {
 protected:
  Scratch scratch_;
  Idx data_ = noise_dataset(scratch_, 23, 40, {T::RandomResizedCrop{{80, 90}}, T::ToTensor{}});
  LoaderOptions options_{.batch_size = 5, .shuffle = Shuffle::kGlobal, .seed = 1};
};

TEST_F(LoaderTest, GivesNamedArraysForEachSampleOnce) {
  Loader loader(data_, options_);
  std::multiset<std::int64_t> seen;
  for (const Batch& batch : loader) {
    const std::int64_t rows = std::ssize(batch.indices);
    EXPECT_EQ(batch["image"].shape, (std::vector<std::int64_t>{rows, 1, 80, 90}));
    EXPECT_EQ(batch["label"].as<std::int64_t>()[rows - 1], batch.indices.back() % 10);
    seen.insert(batch.indices.begin(), batch.indices.end());
  }
  EXPECT_EQ(seen.size(), 23U);
  EXPECT_EQ(std::set(seen.begin(), seen.end()).size(), 23U);
  EXPECT_EQ(loader.stats().batches, loader.size());
}

TEST_F(LoaderTest, ReadsTokensByWeight) {
  const Tokens tokens({scratch_.write("a.bin", "abcdefg")}, 2, DType::kUint8);
  const Batch batch = *Loader(tokens, {.batch_size = 3, .weights = {0, 1, 0}}).begin();
  EXPECT_EQ(batch.indices, (std::vector<std::int64_t>{1, 1, 1}));
  EXPECT_EQ(batch["input"].as<std::int64_t>()[0], 'c');
  EXPECT_EQ(batch["target"].as<std::int64_t>()[5], 'e');
}

TEST_F(LoaderTest, ReadsATableByItsColumns) {
  scratch_.write("07.pgm", "P2 1 1 255 9");
  scratch_.write("07_mask.ppm", "P3 1 1 255 128 0 0");
  const ImageList list(scratch_.write("t.csv", "#,id,tags,says\n1,07,b|a,hello\n"), {},
                       {T::Pad{{0, 0, 1, 0}}}, {}, {"a", "c", "b"},
                       {.image = "{id}.pgm",
                        .label = {"tags"},
                        .label_separator = "|",
                        .text = 3,
                        .mask = "{id}_mask.ppm",
                        .mask_values = {.colors = {{{128, 0, 0}, 500}}},
                        .mask_fill = -1});
  const Batch batch = *Loader(list, {}).begin();
  EXPECT_EQ(batch.arrays.back().name, "mask");
  EXPECT_EQ(std::vector(batch["label"].as<float>(), batch["label"].as<float>() + 3),
            (std::vector<float>{1, 0, 1}));
  EXPECT_EQ(batch.captions, std::vector<std::string>{"hello"});
  EXPECT_EQ(batch["mask"].as<std::int64_t>()[0], 500);
  EXPECT_EQ(batch["mask"].as<std::int64_t>()[1], -1);
  EXPECT_EQ(
      ImageList(scratch_.path() / "t.csv", {}, {}, {}, {}, {.image = "{1}.pgm", .label = {"#"}})
          .targets(),
      std::vector<std::int64_t>{1});
}

TEST_F(LoaderTest, PairsMasksByTheirSuffixes) {
  scratch_.write("a_photo.pgm", "P2 1 1 255 9");
  scratch_.write("a_truth.pgm", "P2 1 1 255 255");
  const SegmentationFolder pairs(scratch_.path(), scratch_.path(), {}, {}, 255,
                                 {"_photo.pgm", "_truth.pgm"}, {.levels = {{255, 1}}});
  EXPECT_EQ(*pairs.at(0)["mask"].as<std::int64_t>(), 1);
}

TEST_F(LoaderTest, MixesDatasetsThatKeepTheirTransforms) {
  scratch_.write("flat/a.pgm", "P2 2 1 255 1 2");
  const Images plain(scratch_.path() / "flat");
  const Images flipped(scratch_.path() / "flat", {T::RandomHorizontalFlip{1}});
  const Mix mix({plain, flipped}, {3, 1}, 8);
  const Batch batch = *Loader(mix, {.batch_size = 8}).begin();
  EXPECT_EQ(mix.size(), 8);
  EXPECT_EQ(std::ranges::count(batch.indices, 1), 2);
  for (std::int64_t row = 0; row < 8; ++row) {
    EXPECT_EQ(batch["image"].as<std::uint8_t>()[row * 6], 1 + batch.indices[row]);
    EXPECT_EQ(mix.at(row).indices[0], batch.indices[row]);
  }
  EXPECT_THROW(mix.at(8), ConfigError);
  EXPECT_THROW(Mix({plain, mix}, {1, 1}), ConfigError);
}

// tests/system/transforms/test_descriptions.py has the same pipeline in Python.
TEST_F(LoaderTest, DescribesEachTransformAsPythonDoes) {
  using enum T::Interpolation;
  scratch_.write("flat/a.pgm", "P2 1 1 255 7");
  const Images images(
      scratch_.path() / "flat",
      {T::RGB{},
       T::Resize{40, kBicubic, 50},
       T::Resize{T::Size{30, 31}},
       T::CenterCrop{{28, 29}},
       T::Pad{{1, 2}, {3}, T::PaddingMode::kEdge},
       T::RandomCrop{{20, 21}, {1, 2, 3, 4}, true, {5, 6, 7}},
       T::RandomResizedCrop{{16, 17}, {0.1, 0.9}, {0.5, 2}, kNearest},
       T::RandomHorizontalFlip{0.1},
       T::RandomVerticalFlip{0.2},
       T::ColorJitter{{{0.5, 1.5}}, {}, {{0.25, 1}}, {{-0.1, 0.2}}},
       T::Grayscale{3},
       T::RandomGrayscale{0.25},
       T::GaussianBlur{{3, 5}, {0.5, 1}},
       T::RandomSolarize{99, 0.75},
       T::RandomRotation{{-5, 6}, kBilinear, false, {{1, 2}}, {9}},
       T::RandomAffine{{-1, 2}, {0.1, 0.2}, {0.8, 1.1}, {3, 4}, {5, 6}, kBicubic, {8}, {{7, 8}}},
       T::RandAugment{3, 4, 21, kBilinear, {2}},
       T::TrivialAugmentWide{11, kBicubic, {1}},
       T::AutoAugment{T::AutoAugmentPolicy::kSvhn, kBilinear, {4}},
       T::RandomApply{{T::RandomEqualize{1}, T::RandomAutocontrast{0.25}}, 0.75},
       T::RandomChoice{{{T::RandomPosterize{4}}, {T::RandomInvert{}}}, {1, 2}},
       T::Views{{{T::RandomAdjustSharpness{2}}, {}}},
       T::ToTensor{},
       T::Normalize{{0.5F}, {0.25F}},
       T::RandomErasing{0.5, {0.1, 0.2}, {1, 2}, {3}}},
      {.mode = "L"});
  Loader loader(images);
  EXPECT_EQ((*loader.begin())["view1"].shape, (std::vector<std::int64_t>{1, 3, 16, 17}));
  loader.save_pipeline(scratch_.path() / "saved");

  const auto words_in = [](const std::filesystem::path& path) {
    std::ifstream file(path);
    const std::vector<std::string> words(std::istream_iterator<std::string>(file), {});
    return std::vector(std::ranges::find(words, "grayscale:"), words.end());
  };
  EXPECT_GT(words_in(STOKER_EVERY_TRANSFORM).size(), 100U);
  EXPECT_EQ(words_in(scratch_.path() / "saved"), words_in(STOKER_EVERY_TRANSFORM));
}

TEST_F(LoaderTest, ResumesFromItsState) {
  Loader first(data_, options_);
  first.pass().next();
  Loader resumed(data_, {.batch_size = 5, .shuffle = Shuffle::kGlobal});
  resumed.load_state_dict(first.state_dict());
  first.set_epoch(0);
  const std::vector<std::string> whole = bytes_of_pass(first);
  EXPECT_TRUE(bytes_of_pass(resumed) == std::vector(whole.begin() + 2, whole.end()));
}

TEST_F(LoaderTest, BatchesOutliveItAndMayBeDroppedOnAnyThread) {
  std::vector<Batch> kept;
  for (Batch& batch : Loader(data_, options_)) kept.push_back(std::move(batch));
  Loader twin(data_, options_);
  const Array& image = kept[1]["image"];
  EXPECT_TRUE(std::string(image.as<char>(), image.size_bytes()) == bytes_of_pass(twin)[2]);
  std::jthread([&] { kept.clear(); });
}

TEST_F(LoaderTest, SeveralStreamsRunSideBySide) {
  std::array<std::vector<std::string>, 4> passes;
  {
    std::vector<std::jthread> trainers;
    trainers.reserve(passes.size());
    for (int rank = 0; rank < std::ssize(passes); ++rank) {
      trainers.emplace_back([&, rank] {
        Loader loader(data_, {.batch_size = 3,
                              .shuffle = Shuffle::kGlobal,
                              .rank = rank,
                              .world_size = 4,
                              .replicas = 2});
        loader.pass().next();
        for (int epoch = 0; epoch < 5; ++epoch) passes[rank] = bytes_of_pass(loader);
      });
    }
  }
  EXPECT_TRUE(passes[0] == passes[1] && passes[2] == passes[3] && passes[0] != passes[2]);
}

TEST_F(LoaderTest, ErrorsCrossTheLibraryWithTheirTypes) {
  EXPECT_THROW(ImageFolder(scratch_.path() / "absent"), ConfigError);
  EXPECT_THROW(Loader(data_, {.rank = 2, .world_size = 2}), ConfigError);
  EXPECT_THROW(Loader(data_, {.service = "absent", .timeout = Seconds(0.1)}), ServiceError);
  scratch_.write("class/empty.jpg", "");
  EXPECT_THROW(Loader(ImageFolder(scratch_.path())).begin(), SampleError);
}

TEST_F(LoaderTest, ABatchsOutlineSurvivesABroadcast) {
  Batch sent = *Loader(data_, {.batch_size = 8, .rank = 2, .world_size = 3}).begin();
  sent.captions = {"", "ein Bär"};
  const Batch got = nccl::from_outline(nccl::outline_of(sent)).value_or(Batch());
  EXPECT_EQ(std::tie(got.indices, got.valid, got.captions),
            std::tie(sent.indices, sent.valid, sent.captions));
  EXPECT_FALSE(got.valid.back());
  for (const Array& array : sent.arrays) {
    const Array& twin = got[array.name];
    EXPECT_TRUE(std::tie(twin.dtype, twin.shape, twin.strides) ==
                std::tie(array.dtype, array.shape, array.strides));
  }
  EXPECT_FALSE(nccl::from_outline(nccl::outline_of(std::nullopt)));
}

}  // namespace
}  // namespace stoker
