#pragma once

// Pillow's colour conversions, in place.

#include <cstddef>
#include <cstdint>

namespace stoker::inline image {

inline int gray_of(int red, int green, int blue) {
  return (red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16;
}

/// Among samples of up to eight bits, packed from the highest bit on.
inline unsigned packed_sample(const std::uint8_t* row, std::size_t index, unsigned bits) {
  return row[index * bits / 8] >> (8 - bits - index * bits % 8) & ((1U << bits) - 1);
}

/// Writes one byte per pixel to the front of the same memory.
inline void rgbx_to_gray(std::uint8_t* pixels, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint8_t* rgb = pixels + 4 * i;
    pixels[i] = gray_of(rgb[0], rgb[1], rgb[2]);
  }
}

/// For CMYK as JPEG files store it, which Pillow always takes as inverted.
inline void inverted_cmyk_to_rgbx(std::uint8_t* pixels, std::size_t count) {
  for (std::uint8_t* pixel = pixels; pixel < pixels + 4 * count; pixel += 4) {
    const int white = pixel[3];
    for (int channel = 0; channel < 3; ++channel) {
      pixel[channel] = white - ((255 - pixel[channel]) * white + 127) / 255;
    }
  }
}

}  // namespace stoker::inline image
