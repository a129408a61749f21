#pragma once

// libjpeg's "fancy" upsampling and its colour conversion, on rows of samples from -128 to 127.
// Each reads and writes whole vectors, and so needs a Buffer's slack behind its rows.

#include <cstddef>
#include <cstdint>

namespace stoker::codec::jpeg {

/// Doubles a row's width. `far` is the chroma row on the pixel row's other side, or null where the
/// height is not doubled. The samples just before and after each row are read.
void upsample_row(const std::int16_t* near, const std::int16_t* far, int count, std::int16_t* out);

void ycbcr_to_rgb(const std::int16_t* luma, const std::int16_t* blue, const std::int16_t* red,
                  int count, std::uint8_t* out, std::ptrdiff_t plane_bytes);
void luma_to_gray(const std::int16_t* luma, int count, std::uint8_t* out);

}  // namespace stoker::codec::jpeg
