#pragma once

#include <cstdint>

struct avifImage;

namespace stoker::codec {

/// Writes four bytes for each pixel, in the fixed-point arithmetic that Pillow's libavif has from
/// libyuv. Other builds of the library lack that, or use it for other layouts. Returns false, and
/// does nothing, for an image that Pillow's converts in floats too.
bool convert_as_pillow(const avifImage& image, bool has_alpha, std::uint8_t* pixels);

}  // namespace stoker::codec
