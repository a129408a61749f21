#pragma once
// Between planes and the interleaved pixels that files and libraries have, and Pillow's gray. These
// read and write whole vectors.

#include <cstddef>
#include <cstdint>

#include "server/image/image.h"

namespace stoker::inline image {

/// Among samples of up to eight bits, packed from the highest bit on.
inline unsigned packed_sample(const std::uint8_t* row, std::size_t index, unsigned bits) {
  return row[index * bits / 8] >> (8 - bits - index * bits % 8) & ((1U << bits) - 1);
}

/// Pixels of one byte (gray), two (and alpha), three (RGB) or four (and alpha).
struct InterleavedView {
  const std::uint8_t* data = nullptr;
  std::ptrdiff_t stride_bytes = 0;
  int pixel_bytes = 4;

  InterleavedView from(int x, int y) const {
    return {data + y * stride_bytes + std::ptrdiff_t{x} * pixel_bytes, stride_bytes, pixel_bytes};
  }
};

/// Converts to the result's channels as Pillow would, and writes those of its rows. It overruns
/// into the next.
void split_channels(const InterleavedView& in, const PackedImage& out, Span rows);
inline void split_channels(const InterleavedView& in, const PackedImage& out) {
  split_channels(in, out, out.shape.whole().y);
}
/// Gives each pixel of a row four bytes. Those of channels that the image lacks mean nothing.
void join_channels(const ImageView& image, int y, std::uint8_t* out);
/// The first three planes are packed. `out` may be the first.
void convert_to_gray(const ImageView& image, std::uint8_t* out);

}  // namespace stoker::inline image
