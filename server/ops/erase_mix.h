#pragma once

#include "common/erase_mix.h"
#include "server/image/buffer.h"
#include "server/image/image.h"

namespace stoker::ops {

/// finish_image() for an image that may be erased or mixed, as erased_mixed_bits() defines. The
/// partner has the same shape.
void finish_erased_mixed(const ImageView& image, const EraseMixParams& params,
                         const ImageView& partner, const Erasure& partners,
                         const Finishing& finishing, Buffer& scratch, std::uint8_t* out);

}  // namespace stoker::ops
