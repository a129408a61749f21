#pragma once

// One decoder for each format. Damage throws SampleError with the cause but no path.

#include <memory>

#include "server/image/buffer.h"
#include "server/image/image.h"

namespace stoker::codec {

/// Under kIndices, a palette index or gray level is not looked up or scaled, and fills R, G and B.
enum class Reading : std::uint8_t { kColors, kIndices };

std::unique_ptr<ImageReader> open_jpeg(Bytes file, int channels, Buffer& scratch);

/// Each leaves the whole image in `out`, packed, with three channels.
Shape decode_bmp(Bytes file, Reading reading, Buffer& out);
Shape decode_png(Bytes file, Reading reading, Buffer& out);
Shape decode_pnm(Bytes file, Reading reading, Buffer& out);
Shape decode_tiff(Bytes file, Reading reading, Buffer& out);
Shape decode_webp(Bytes file, Reading reading, Buffer& out);
/// Empty if the file has none.
Bytes exif_of_webp(Bytes file);

/// With three channels. Throws SampleError for no pixels, or more than kMaxPixels.
Shape checked_shape(std::int64_t width, std::int64_t height);
/// For a gray level of more than eight bits. Pillow clamps it; a mask's class must not change.
std::uint8_t narrow_level(unsigned level, Reading reading);

}  // namespace stoker::codec
