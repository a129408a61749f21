#pragma once

#include "common/touch.h"
#include "server/codec/buffer.h"
#include "server/codec/image.h"

namespace stoker {

/// finish_image() for an image that may be erased or mixed, as touched_bits() defines. The partner
/// has the same shape.
void finish_touched(const ImageView& image, const Touch& touch, const ImageView& partner,
                    const Erasure& partners, const Finishing& finishing, Buffer& scratch,
                    std::uint8_t* out);

}  // namespace stoker
