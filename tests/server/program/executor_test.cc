// Programs on images of a few pixels, whose results can be worked out by hand. tests/system
// compares each operation with Pillow.

#include "server/program/executor.h"

#include <gmock/gmock.h>

#include <deque>

#include "server/program/validation.h"
#include "tests/support/memory_storage.h"
#include "tests/support/messages.h"

namespace stoker::program {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Rows = std::vector<std::vector<int>>;

class Executor : public testing::Test {
 protected:
  Executor() { files_.write("/memory/a.pgm", "P2 3 2 255  10 20 30  40 50 60"); }

  static std::string input(const std::string& chain, const std::string& more = "") {
    return R"(inputs { source { location: "/memory/a.pgm" } decoding { mode: GRAY } chain { )" +
           chain + " } " + more + " }";
  }

  /// Gives the first channel of each output.
  std::vector<Rows> run(const std::string& text) {
    const auto program = parsed<proto::Program>(text);
    validate(program);
    std::deque<cache::Loaded> loads;
    std::deque<SourceImage> images;
    std::vector<SourceImage*> inputs;
    for (const auto& input : program.inputs()) {
      loads.push_back(sources_.load(storage::from_proto(input.source()), pixel_digests(input)));
      inputs.push_back(&images.emplace_back(loads.back(), input.decoding(), sources_));
    }
    had_prefix_ = loads.front().has_prefix;
    std::vector<Rows> outputs;
    for (const Picture& picture : execute(program, inputs)) {
      const Shape& shape = picture.image.shape;
      Rows& rows = outputs.emplace_back(shape.height);
      for (int i = 0; i < shape.pixels(); ++i) {
        rows[i / shape.width].push_back(picture.image.data[i]);
      }
    }
    return outputs;
  }

  Rows after(const std::string& operation) {
    return run(input("operations { " + operation + " }")).at(0);
  }

  MemoryStorage files_;
  cache::Cache cache_{1 << 20, [] { return 1 << 30; }};
  cache::SourceCache sources_{cache_, {cache::Tier::kPixels, "test", {1, 2}, 1}};
  bool had_prefix_ = false;
};

TEST_F(Executor, EachOperationGivesItsPixels) {
  EXPECT_EQ(after("crop { left: 1 top: 1 width: 2 height: 1 }"), (Rows{{50, 60}}));
  EXPECT_EQ(after("flip: HORIZONTAL"), (Rows{{30, 20, 10}, {60, 50, 40}}));
  EXPECT_EQ(after("flip: VERTICAL"), (Rows{{40, 50, 60}, {10, 20, 30}}));
  EXPECT_EQ(after("resize { size { width: 3 height: 1 } }"), (Rows{{25, 35, 45}}));
  EXPECT_EQ(after("pad { left: 1 fill: 7 }"), (Rows{{7, 10, 20, 30}, {7, 40, 50, 60}}));
  EXPECT_EQ(after("warp { size { width: 2 height: 1 } matrix: [1, 0, 2, 0, 1, 1] fill: 9 }"),
            (Rows{{60, 9}}));
  EXPECT_EQ(after("brightness: 2"), (Rows{{20, 40, 60}, {80, 100, 120}}));
  EXPECT_EQ(after("contrast: 0"), (Rows{{35, 35, 35}, {35, 35, 35}}));
  EXPECT_EQ(after("solarize: 50"), (Rows{{10, 20, 30}, {40, 205, 195}}));
  EXPECT_EQ(after("posterize: 3"), (Rows{{0, 0, 0}, {32, 32, 32}}));
  EXPECT_EQ(after("autocontrast {}"), (Rows{{0, 51, 102}, {153, 203, 255}}));
  EXPECT_EQ(after("paint { box { left: 2 width: 1 height: 2 } fill: 1 }"),
            (Rows{{10, 20, 1}, {40, 50, 1}}));
}

TEST_F(Executor, BranchesShareWhatComesBeforeThemAndNothingAfter) {
  const std::string tree = R"(operations { crop { width: 2 height: 1 } }
                              branches { operations { brightness: 2 }
                                         branches { operations { flip: HORIZONTAL } } branches {} }
                              branches {})";
  EXPECT_THAT(run(input(tree) + input("")),
              ElementsAre(Rows{{40, 20}}, Rows{{20, 40}}, Rows{{10, 20}},
                          Rows{{10, 20, 30}, {40, 50, 60}}));
}

TEST_F(Executor, ASourceMayBeARangeOrBytesInHand) {
  files_.write("/memory/shard", "....P2 1 1 255 77....");
  EXPECT_THAT(run(R"(inputs { source { location: "/memory/shard" offset_bytes: 4 size_bytes: 13 } }
                     inputs { source { content: "P2 1 1 255 88" } }
                     inputs { source { content: "P2 1 1 255 99" } })"),
              ElementsAre(Rows{{77}}, Rows{{88}}, Rows{{99}}));
}

TEST_F(Executor, FixedOperationsAreCachedBySourceAndByWhatTheyAre) {
  const auto brightened = [&](const std::string& factor, const std::string& then) {
    return run(input("operations { brightness: " + factor + " } operations { " + then + " }",
                     "fixed_operations: 1"))[0][0];
  };
  EXPECT_THAT(brightened("2", "flip: HORIZONTAL"), ElementsAre(60, 40, 20));
  EXPECT_THAT(brightened("2", "flip: VERTICAL"), ElementsAre(80, 100, 120));
  EXPECT_TRUE(had_prefix_);
  EXPECT_THAT(brightened("3", "flip: HORIZONTAL"), ElementsAre(90, 60, 30));
  EXPECT_FALSE(had_prefix_);
  EXPECT_EQ(files_.opens, 1);

  files_.write("/memory/a.pgm", "P2 1 1 255 4");
  EXPECT_THAT(brightened("2", "flip: HORIZONTAL"), ElementsAre(8));
}

TEST_F(Executor, TheVisitOfAnyKindOfImageIsRemembered) {
  for (const std::string mode : {"RGB", "MASK"}) {
    const storage::Source source{"/memory/" + mode};
    files_.write(source.location, "P2 1 1 255 7");
    run("inputs { source { location: '" + source.location + "' } decoding { mode: " + mode +
        " } }");
    EXPECT_TRUE(cache_.is_known_whole(source.key(), source.status().version)) << mode;
  }
}

TEST_F(Executor, AnImageThatDoesNotSuitItsProgramIsRefused) {
  EXPECT_THAT([&] { after("crop { left: 2 width: 2 height: 1 }"); },
              ThrowsMessage<ConfigError>(HasSubstr("does not lie within the image of 2 x 3")));
  EXPECT_THAT([&] { run(input("erasure { box { width: 4 height: 1 } }")); },
              ThrowsMessage<ConfigError>(HasSubstr("does not lie within")));
  EXPECT_THAT([&] { run(input("", "size { width: 2 height: 3 }")); },
              ThrowsMessage<SampleError>(HasSubstr("it is 2 x 3, and its program is for 3 x 2")));
}

TEST_F(Executor, StorageErrorsAndChangedFilesAreSampleErrors) {
  EXPECT_THAT([&] { run(R"(inputs { source { location: "/memory/a.pgm" identity {} } })"); },
              ThrowsMessage<SampleError>(HasSubstr("has changed")));
  EXPECT_THAT([&] { run(R"(inputs { source { location: "/memory/a.pgm" size_bytes: 99 } })"); },
              ThrowsMessage<SampleError>(HasSubstr("ends within its range")));
  files_.on_open = [](const auto&) { throw SampleError("Input/output error"); };
  EXPECT_THAT([&] { run(input("")); }, ThrowsMessage<SampleError>(HasSubstr("Input/output")));
}

TEST_F(Executor, ValidationRefusesWhatIsWrongWhateverTheImage) {
  std::vector<std::string> programs{"",
                                    R"(inputs { source { location: "a.pgm" } })",
                                    R"(inputs { source { location: "/a" offset_bytes: 1 } })",
                                    R"(inputs { source { content: "a" size_bytes: 1 } })",
                                    input("", "fixed_operations: 1"),
                                    input("", "size { width: 0 height: 5 }"),
                                    input("erasure {} branches {}"),
                                    input("erasure { values: [1, 2] }")};
  for (const char* operation :
       {"", "crop { left: -1 width: 1 height: 1 }", "crop { width: 0 height: 1 }", "flip: 2",
        "resize { size { width: 99999 height: 99999 } }", "pad { left: -1 }", "pad { fill: 256 }",
        "warp { size { width: 1 height: 1 } matrix: [1, 2] }",
        "warp { size { width: 1 height: 1 } matrix: [1, 0, nan, 0, 1, 0] }", "sharpness: inf",
        "hue: 0.6", "grayscale: 2", "blur { kernel { width: 2 height: 1 } sigma: 1 }",
        "posterize: 9"}) {
    programs.push_back(input(std::string("operations { ") + operation + " }"));
  }
  for (const std::string& text : programs) {
    EXPECT_THROW(validate(parsed<proto::Program>(text)), ConfigError) << text;
  }
}

}  // namespace
}  // namespace stoker::program
