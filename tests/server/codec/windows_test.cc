// The readers that spare what lies outside a window, against those that decode all.

#include <png.h>
#include <webp/encode.h>

#include <random>

#include "server/codec/formats.h"
#include "server/image/color.h"
#include "tests/server/codec/jpeg_oracle.h"
#include "tests/support/vector_targets.h"

namespace stoker::codec {
namespace {

class Windows : public testing::Test {
 protected:
  using Content = std::vector<std::uint8_t>;

  int up_to(int most) { return 1 + static_cast<int>(random_() % most); }

  Content any_levels(int count) {
    const int spread = up_to(2) == 1 ? 256 : 4;
    Content levels(count);
    for (int i = 0; i < count; ++i) levels[i] = i / 7 + up_to(spread);
    return levels;
  }

  Content any_png() {
    Content file;
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
    png_infop info = png_create_info_struct(png);
    const auto append = [](png_structp writer, png_bytep bytes, std::size_t count) {
      std::copy_n(bytes, count, std::back_inserter(*static_cast<Content*>(png_get_io_ptr(writer))));
    };
    png_set_write_fn(png, &file, append, nullptr);
    png_set_compression_buffer_size(png, 10 + up_to(500));
    const int type = std::array{0, 2, 3, 4, 6}[up_to(5) - 1];
    const int height = up_to(40);
    png_set_IHDR(png, info, up_to(90), height, 8, type, PNG_INTERLACE_NONE, 0, 0);
    const Content palette = any_levels(3 * 256);
    if (type == PNG_COLOR_TYPE_PALETTE) {
      png_set_PLTE(png, info, reinterpret_cast<png_const_colorp>(palette.data()), 256);
    }
    png_set_filter(png, 0, up_to(31) * PNG_FILTER_NONE);
    png_write_info(png, info);
    for (int y = 0; y < height; ++y) {
      png_write_row(png, any_levels(static_cast<int>(png_get_rowbytes(png, info))).data());
    }
    png_write_end(png, info);
    png_destroy_write_struct(&png, &info);
    return file;
  }

  Content any_webp() {
    const int width = up_to(90);
    const int height = up_to(70);
    const Content levels = any_levels(3 * width * height);
    std::uint8_t* bytes = nullptr;
    const std::size_t size_bytes =
        up_to(4) == 1 ? WebPEncodeLosslessRGB(levels.data(), width, height, 3 * width, &bytes)
                      : WebPEncodeRGB(levels.data(), width, height, 3 * width,
                                      static_cast<float>(up_to(100)), &bytes);
    Content file(bytes, bytes + size_bytes);
    WebPFree(bytes);
    return file;
  }

  void expect_a_window(ImageReader* reader, const Shape& shape, const Buffer& whole) {
    ASSERT_NE(reader, nullptr);
    const auto part = [&](int size) {
      const int length = up_to(size);
      return Span{up_to(size - length + 1) - 1, length};
    };
    const Box window{part(shape.width), part(shape.height)};
    Buffer memory;
    const auto planes = PackedImage::in(memory, reader->shape());
    split_channels({whole.data(), std::ptrdiff_t{4} * shape.width}, planes);
    MemoryReader expected(planes.view());
    ASSERT_TRUE(read_levels(*reader, window, up_to(20)) == read_levels(expected, window));
  }

  int any_channels() { return std::array{1, 3, 4}[up_to(3) - 1]; }

  std::mt19937 random_{1};
  Buffer whole_;
  Buffer scratch_;
};

TEST_F(Windows, OfAPngHaveLibpngsPixels) {
  on_every_target([&] {
    for (int trial = 0; trial < 300 && !HasFailure(); ++trial) {
      const Content file = any_png();
      expect_a_window(open_plain_png(file, any_channels(), Reading::kColors, scratch_).get(),
                      decode_png(file, Reading::kColors, whole_), whole_);
    }
  });
}

TEST_F(Windows, OfAWebpHaveTheWholeImagesPixels) {
  for (int trial = 0; trial < 300 && !HasFailure(); ++trial) {
    const Content file = any_webp();
    expect_a_window(open_still_webp(file, any_channels(), trial % 2 == 0, scratch_).get(),
                    decode_webp(file, Reading::kColors, whole_), whole_);
  }
}

}  // namespace
}  // namespace stoker::codec
