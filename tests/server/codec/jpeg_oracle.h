#pragma once

#include <cstdint>
#include <vector>

#include "server/image/image.h"

namespace stoker::codec {

/// A window's levels, without the byte that has no meaning.
std::vector<std::uint8_t> read_levels(ImageReader& reader, const Box& window, int strip_rows = 16);

/// The same from libjpeg-turbo, which decodes the whole image for it. Throws SampleError.
std::vector<std::uint8_t> levels_by_libjpeg(Bytes file, int channels, const Box& window);

}  // namespace stoker::codec
