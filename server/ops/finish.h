#pragma once

#include <cstdint>

#include "common/finishing.h"
#include "server/image/buffer.h"
#include "server/image/image.h"

namespace stoker::ops {

/// Casts, normalises and lays out one packed image as finished_bits() defines. It writes exactly
/// the image's elements, past the CPU's caches; they are visible to other threads on return.
void finish_image(const ImageView& image, const Finishing& finishing, Buffer& scratch,
                  std::uint8_t* out);

}  // namespace stoker::ops
