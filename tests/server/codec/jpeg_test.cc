#include <cstdio>
#include <random>

#include <jpeglib.h>

#include "server/codec/formats.h"
#include "server/codec/jpeg/packed_tile.h"
#include "server/codec/jpeg/reader.h"
#include "tests/server/codec/jpeg_oracle.h"
#include "tests/support/vector_targets.h"

namespace stoker::codec {
namespace {

using File = std::vector<std::uint8_t>;

struct Recipe {
  int width = 64;
  int height = 64;
  int components = 3;
  int across = 1;
  int down = 1;
  int quality = 90;
  int noise = 20;
  int restart_interval = 0;
  bool own_tables = false;
  bool one_table = false;
  bool progressive = false;
};

class Jpeg : public testing::Test {
 protected:
  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }

  Recipe any_recipe(int largest) {
    Recipe recipe{between(5, largest), between(1, largest), between(0, 4) == 0 ? 1 : 3,
                  between(1, 2)};
    recipe.down = between(1, recipe.across);
    recipe.quality = between(0, 5) == 0 ? 100 : between(3, 99);
    recipe.noise = std::array{0, 4, 30, 255}[between(0, 3)];
    recipe.restart_interval = between(0, 2) == 0 ? between(1, between(1, 200)) : 0;
    recipe.own_tables = between(0, 1) == 0;
    recipe.one_table = between(0, 5) == 0;
    return recipe;
  }

  File encode(const Recipe& recipe) {
    jpeg_compress_struct info{};
    jpeg_error_mgr errors{};
    info.err = jpeg_std_error(&errors);
    errors.output_message = [](j_common_ptr) {};
    jpeg_create_compress(&info);
    unsigned char* data = nullptr;
    unsigned long size = 0;
    jpeg_mem_dest(&info, &data, &size);
    configure(recipe, info);
    jpeg_start_compress(&info, TRUE);
    const int period = between(1, 60);
    File row(std::size_t{1} * recipe.width * recipe.components);
    for (int y = 0; y < recipe.height; ++y) {
      for (int i = 0; i < std::ssize(row); ++i) {
        const int patch =
            (i / recipe.components / period + y / period) * (i % recipe.components + 1);
        row[i] = std::clamp(patch * 85 % 340 + between(-recipe.noise, recipe.noise), 0, 255);
      }
      JSAMPROW pointer = row.data();
      jpeg_write_scanlines(&info, &pointer, 1);
    }
    jpeg_finish_compress(&info);
    jpeg_destroy_compress(&info);
    File file(data, data + size);
    std::free(data);
    return file;
  }

  static void configure(const Recipe& recipe, jpeg_compress_struct& info) {
    info.image_width = recipe.width;
    info.image_height = recipe.height;
    info.input_components = recipe.components;
    info.in_color_space = recipe.components == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&info);
    // Low qualities then take 16-bit quantizers.
    jpeg_set_quality(&info, recipe.quality, FALSE);
    info.comp_info[0].h_samp_factor = recipe.across;
    info.comp_info[0].v_samp_factor = recipe.down;
    info.restart_interval = recipe.restart_interval;
    info.optimize_coding = static_cast<boolean>(recipe.own_tables);
    for (int i = 0; i < recipe.components && recipe.one_table; ++i) {
      info.comp_info[i].dc_tbl_no = info.comp_info[i].ac_tbl_no = 0;
    }
    if (recipe.progressive) jpeg_simple_progression(&info);
  }

  Box any_window(const Shape& shape) {
    const auto part = [&](int size) {
      const int begin = between(0, 2) == 0 ? 0 : between(0, size - 1);
      return Span{begin, between(0, 2) == 0 ? size - begin : between(1, size - begin)};
    };
    return {part(shape.width), part(shape.height)};
  }

  bool is_unusual(const File& file) {
    try {
      reader_->open(file, 3);
      read_levels(*reader_, reader_->shape().whole());
      return false;
    } catch (const jpeg::Unusual&) {
      return true;
    }
  }

  std::mt19937 random_{1};
  std::unique_ptr<jpeg::Reader> reader_ = std::make_unique<jpeg::Reader>();
};

TEST_F(Jpeg, EveryWindowHasLibjpegsPixelsWithAWholeOrAThinIndex) {
  on_every_target([&] {
    for (int trial = 0; trial < 400; ++trial) {
      const File file = encode(any_recipe(trial % 8 == 0 ? 500 : 90));
      const int channels = between(0, 3) == 0 ? 1 : 3;
      reader_->open(file, channels);
      const std::vector<jpeg::Mark> thin = thin_out(reader_->index(), file.size());
      ASSERT_LE(thin.size() * sizeof(jpeg::Mark), file.size() * 4 / 100 + sizeof(jpeg::Mark));
      for (int visit = 0; visit < 3; ++visit) {
        const Box window = any_window(reader_->shape());
        ASSERT_TRUE(read_levels(*reader_, window, between(1, 70)) ==
                    levels_by_libjpeg(file, channels, window))
            << "trial " << trial << ", visit " << visit;
        reader_->open(file, channels, thin);
      }
    }
  });
}

TEST_F(Jpeg, EveryWindowOfThePackedFormHasLibjpegsPixels) {
  jpeg::Packer packer;
  on_every_target([&] {
    for (int trial = 0; trial < 300; ++trial) {
      Recipe recipe = any_recipe(trial % 8 == 0 ? 400 : 90);
      recipe.progressive = trial % 3 == 0;
      const File file = encode(recipe);
      if (trial % 3 == 1) {
        reader_->open(file, 3);
        reader_->pack(packer);
      } else {
        pack_with_libjpeg(file, packer);
      }
      const Bytes packed = packer.finish(1);
      for (int visit = 0; visit < 3; ++visit) {
        const int channels = between(0, 3) == 0 ? 1 : 3;
        reader_->open_packed(packed, channels);
        const Box window = any_window(reader_->shape());
        ASSERT_TRUE(read_levels(*reader_, window, between(1, 70)) ==
                    levels_by_libjpeg(file, channels, window))
            << "trial " << trial << ", visit " << visit;
      }
    }
  });
}

TEST_F(Jpeg, ATileComesBackFromPackingWhateverItsValues) {
  std::vector<std::uint8_t> packed(jpeg::kMaxPackedTileBytes + kSlackBytes);
  on_every_target([&] {
    for (int trial = 0; trial < 500; ++trial) {
      const int blocks = between(1, jpeg::kMaxBlocks);
      const int largest = std::array{1, 8, 130, 8191}[trial % 4];
      const int share = std::array{0, 2, 30, 100}[trial / 4 % 4];
      jpeg::Tile tile{};
      for (std::int16_t& value : std::span(tile.values).first(blocks * jpeg::Tile::kBlock)) {
        if (between(1, 100) <= share) value = static_cast<std::int16_t>(between(-largest, largest));
      }
      jpeg::Tile spoilt = tile;
      const std::size_t size_bytes = pack_tile(spoilt, blocks, packed.data());
      ASSERT_LE(size_bytes, jpeg::kMaxPackedTileBytes);
      std::fill_n(&packed[size_bytes], kSlackBytes, random_());
      ASSERT_EQ(unpack_tile(packed.data(), blocks, spoilt), size_bytes) << trial;
      ASSERT_EQ(spoilt.values, tile.values) << trial;
    }
  });
}

TEST_F(Jpeg, AHarmedOrUnfinishedFileIsNotPackedOrGivesLibjpegsPixels) {
  jpeg::Packer packer;
  int packed = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    Recipe recipe = any_recipe(40);
    recipe.progressive = trial % 4 > 0;
    File file = encode(recipe);
    if (trial % 4 == 1) {
      // Ends it before one of its later scans.
      const std::size_t scan = text_of(file).rfind("\xff\xda", file.size() * between(6, 10) / 10);
      file.resize(std::min(scan, file.size()));
      file.insert(file.end(), {0xff, 0xd9});
    } else {
      file[random_() % file.size()] ^= 1 << between(0, 7);
    }
    try {
      pack_with_libjpeg(file, packer);
    } catch (const std::exception&) {
      continue;
    }
    reader_->open_packed(packer.finish(1), 3);
    const Box whole = reader_->shape().whole();
    ASSERT_TRUE(read_levels(*reader_, whole) == levels_by_libjpeg(file, 3, whole)) << trial;
    ++packed;
  }
  EXPECT_GT(packed, 200);
  EXPECT_LT(packed, 1500);
}

TEST_F(Jpeg, AHarmedFileIsLeftToLibjpegOrDecodedAsByIt) {
  int decoded = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    File file = encode(any_recipe(trial % 10 == 0 ? 200 : 40));
    for (int harms = between(1, 3); harms > 0; --harms) {
      file[random_() % file.size()] ^= between(0, 1) == 0 ? 1 << between(0, 7) : between(1, 255);
    }
    if (is_unusual(file)) continue;
    const Box whole = reader_->shape().whole();
    ASSERT_TRUE(read_levels(*reader_, whole) == levels_by_libjpeg(file, 3, whole)) << trial;
    ++decoded;
  }
  EXPECT_GT(decoded, 300);
  EXPECT_LT(decoded, 2700);
}

TEST_F(Jpeg, AWrongIndexLeavesTheReaderFitForTheNextFile) {
  const File good = encode({});
  const Box all{{0, 64}, {0, 64}};
  int noticed = 0;
  for (int trial = 0; trial < 500; ++trial) {
    const File file = encode(any_recipe(90));
    std::vector<jpeg::Mark> marks(between(1, 300));
    for (jpeg::Mark& mark : marks) mark.bit = random_() % (9 * file.size());
    try {
      reader_->open(file, 3, marks);
      read_levels(*reader_, any_window(reader_->shape()));
    } catch (const jpeg::Unusual&) {
      ++noticed;
    }
    reader_->open(good, 3);
    ASSERT_TRUE(read_levels(*reader_, all) == levels_by_libjpeg(good, 3, all)) << trial;
  }
  EXPECT_GT(noticed, 100);
}

TEST_F(Jpeg, OtherKindsAndAnyTruncationAreUnusual) {
  EXPECT_TRUE(is_unusual(encode({.progressive = true})));
  EXPECT_TRUE(is_unusual(encode({.across = 1, .down = 2})));
  EXPECT_TRUE(is_unusual(encode({.across = 4})));
  File file = encode({.width = 24, .height = 24});
  EXPECT_FALSE(is_unusual(file));
  for (file.resize(file.size() - 3); !file.empty(); file.pop_back()) {
    File ended = file;
    ended.insert(ended.end(), {0xff, 0xd9});
    ASSERT_TRUE(is_unusual(file) && is_unusual(ended)) << file.size();
  }
}

TEST_F(Jpeg, LibjpegsOwnCroppingEqualsItsWholeImage) {
  Buffer scratch;
  for (int trial = 0; trial < 1000; ++trial) {
    Recipe recipe = any_recipe(70);
    recipe.width -= 4;
    recipe.down = between(1, 2);
    recipe.progressive = trial % 4 == 0;
    const File file = encode(recipe);
    const auto library = open_jpeg(file, 3, scratch);
    const Box window = any_window(library->shape());
    ASSERT_TRUE(read_levels(*library, window) == levels_by_libjpeg(file, 3, window)) << trial;
    library->check_rest();
  }
}

}  // namespace
}  // namespace stoker::codec
