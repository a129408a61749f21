#include <algorithm>
#include <cstring>

#include "server/codec/libpng.h"

namespace stoker::codec {
namespace {

/// Takes 16-bit RGBX, and narrows it in place.
void narrow_deep_gray(std::uint8_t* pixels, std::size_t count, Reading reading) {
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint8_t* deep = pixels + 8 * i;
    if (std::memcmp(deep, deep + 2, 4) != 0) fail_on_deep_colors();
    put_deep_level(deep[0] << 8 | deep[1], reading, pixels + 4 * i);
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
  const Shape shape = reader.read_header();
  const bool is_deep = png_get_bit_depth(png, reader.info) == 16;
  const bool has_one_channel = png_get_channels(png, reader.info) == 1;
  const bool keeps_indices = reading == Reading::kIndices && has_one_channel && !is_deep;
  const bool deep_gray = is_deep && (has_one_channel || reading == Reading::kIndices);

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
  std::uint8_t* pixels = out.resize(std::max(row_bytes * shape.height, rgba_bytes(shape)));
  reader.call([&] {
    for (int pass = 0; pass < passes; ++pass) {
      for (int y = 0; y < shape.height; ++y) png_read_row(png, pixels + y * row_bytes, nullptr);
    }
  });

  if (deep_gray) narrow_deep_gray(pixels, shape.pixels(), reading);
  if (keeps_indices) spread_indices(pixels, shape.pixels());
  return deep_gray ? deep_shape(shape, reading) : shape;
}

}  // namespace stoker::codec
