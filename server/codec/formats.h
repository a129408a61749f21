#pragma once

// One decoder for each format. Damage throws SampleError with the cause but no path.

#include <memory>

#include "server/image/buffer.h"
#include "server/image/image.h"

namespace stoker::codec {

/// Under kIndices, a palette index or gray level is not looked up or scaled, and fills R, G and B.
/// One of over eight bits fills all four bytes, as an int32, and the shape then has four channels.
enum class Reading : std::uint8_t { kColors, kIndices };

namespace jpeg {
class Packer;
}

/// With libjpeg-turbo, which also takes progressive files.
std::unique_ptr<ImageReader> open_jpeg(Bytes file, int channels, Buffer& scratch);
/// Throws jpeg::Unusual if Stoker's own decoder could not make the same pixels of the result.
void pack_with_libjpeg(Bytes bytes, jpeg::Packer& packer);

/// These skip work on what lies outside the window. They take only the usual files, and give null
/// for others.
std::unique_ptr<ImageReader> open_plain_png(Bytes file, int channels, Reading reading,
                                            Buffer& scratch);
std::unique_ptr<ImageReader> open_still_webp(Bytes file, int channels, bool is_known_whole,
                                             Buffer& scratch);

inline std::size_t rgba_bytes(const Shape& shape) { return 4 * shape.pixels(); }

/// Each leaves the whole image in `out`, with four bytes for each pixel. The last is alpha for PNG
/// and WebP.
Shape decode_avif(Bytes file, Reading reading, Buffer& out);
Shape decode_bmp(Bytes file, Reading reading, Buffer& out);
Shape decode_gif(Bytes file, Reading reading, Buffer& out);
Shape decode_png(Bytes file, Reading reading, Buffer& out);
Shape decode_pnm(Bytes file, Reading reading, Buffer& out);
Shape decode_tiff(Bytes file, Reading reading, Buffer& out);
Shape decode_webp(Bytes file, Reading reading, Buffer& out);
/// Empty if the file has none.
Bytes exif_of_webp(Bytes file);
/// The EXIF tag that its rotation and mirroring amount to.
int orientation_of_avif(Bytes file);

/// With three channels. Throws SampleError for no pixels, or more than kMaxPixels.
Shape checked_shape(std::int64_t width, std::int64_t height);
/// For CMYK as JPEG files store it, which Pillow always takes as inverted.
void inverted_cmyk_to_rgbx(std::uint8_t* pixels, std::size_t count);
/// Makes a pixel of a gray level of over eight bits. Pillow clamps it; a mask's class must not
/// change.
void put_deep_level(std::int32_t level, Reading reading, std::uint8_t* pixel);
/// The shape of an image of such pixels.
Shape deep_shape(Shape shape, Reading reading);
[[noreturn]] void fail_on_deep_colors();

}  // namespace stoker::codec
