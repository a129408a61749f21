#include <png.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <new>

#include "common/fail.h"
#include "server/codec/formats.h"

namespace stoker::codec {
namespace {

/// libpng over bytes in memory.
class Png {
 public:
  explicit Png(Bytes file)
      : png(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error,
                                   [](png_structp, png_const_charp) {})),
        info(png_create_info_struct(png)),
        unread_(file) {
    if (info == nullptr) throw std::bad_alloc();
    png_set_read_fn(png, this, [](png_structp png, png_bytep out, std::size_t count) {
      Bytes& unread = static_cast<Png*>(png_get_io_ptr(png))->unread_;
      if (count > unread.size()) png_error(png, "the PNG is truncated");
      std::memcpy(out, unread.data(), count);
      unread = unread.subspan(count);
    });
  }
  Png(const Png&) = delete;
  Png& operator=(const Png&) = delete;
  ~Png() { png_destroy_read_struct(&png, &info, nullptr); }

  /// Runs library calls. An error jumps out of `calls`, which must hold nothing with a destructor.
  template <class Calls>
  void call(const Calls& calls) {
    if (setjmp(png_jmpbuf(png)) != 0) throw SampleError(message_.data());
    calls();
  }

  png_structp png;
  png_infop info;

 private:
  static void on_error(png_structp png, png_const_charp cause) {
    auto& message = static_cast<Png*>(png_get_error_ptr(png))->message_;
    std::snprintf(message.data(), message.size(), "%s", cause);
    png_longjmp(png, 1);
  }

  Bytes unread_;
  std::array<char, 200> message_{};
};

/// Takes 16-bit RGBX, and narrows it in place.
void narrow_deep_gray(std::uint8_t* pixels, std::size_t count, Reading reading) {
  for (std::size_t i = 0; i < count; ++i) {
    std::memset(pixels + 4 * i, narrow_level(pixels[8 * i] << 8 | pixels[8 * i + 1], reading), 4);
  }
}

/// Takes a byte per pixel, and widens it in place.
void spread_indices(std::uint8_t* pixels, std::size_t count) {
  for (std::size_t i = count; i-- > 0;) std::memset(pixels + 4 * i, pixels[i], 4);
}

}  // namespace

Shape decode_png(Bytes file, Reading reading, Buffer& out) {
  Png reader(file);
  png_structp png = reader.png;
  reader.call([&] {
    // Gamma, profiles and text never change Pillow's pixels.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
    png_read_info(png, reader.info);
    // Pillow checks the sums of the chunks before the pixels, and no others.
    png_set_crc_action(png, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);
  });
  const Shape shape =
      checked_shape(png_get_image_width(png, reader.info), png_get_image_height(png, reader.info));
  const bool is_deep = png_get_bit_depth(png, reader.info) == 16;
  const bool has_one_channel = png_get_channels(png, reader.info) == 1;
  const bool keeps_indices = reading == Reading::kIndices && has_one_channel && !is_deep;
  const bool deep_gray = is_deep && (has_one_channel || reading == Reading::kIndices) &&
                         (png_get_color_type(png, reader.info) & PNG_COLOR_MASK_COLOR) == 0;

  int passes = 1;
  reader.call([&] {
    if (keeps_indices) {
      png_set_packing(png);
    } else {
      png_set_expand(png);
      if (!deep_gray) png_set_strip_16(png);
      png_set_gray_to_rgb(png);
      png_set_filler(png, 0xffff, PNG_FILLER_AFTER);
    }
    passes = png_set_interlace_handling(png);
    png_read_update_info(png, reader.info);
  });
  const std::size_t row_bytes = png_get_rowbytes(png, reader.info);
  std::uint8_t* pixels = out.resize(std::max(row_bytes * shape.height, shape.size_bytes()));
  reader.call([&] {
    for (int pass = 0; pass < passes; ++pass) {
      for (int y = 0; y < shape.height; ++y) png_read_row(png, pixels + y * row_bytes, nullptr);
    }
  });

  if (deep_gray) narrow_deep_gray(pixels, shape.pixels(), reading);
  if (keeps_indices) spread_indices(pixels, shape.pixels());
  return shape;
}

}  // namespace stoker::codec
