#pragma once

#include <cstdint>

#include "common/finishing.h"
#include "server/image/buffer.h"
#include "server/image/image.h"
#include "server/ops/level_formula.h"

namespace stoker::ops {

/// Casts, normalises and lays out one packed image as finished_bits() defines. It writes exactly
/// the image's elements, past the CPU's caches; they are visible to other threads on return.
void finish_image(const ImageView& image, const Finishing& finishing, Buffer& scratch,
                  std::uint8_t* out);

/// The same for float32, with a formula for each channel.
void finish_image(const ImageView& image, std::span<const LevelFormula> formulas,
                  bool channels_last, Buffer& scratch, std::uint8_t* out);

}  // namespace stoker::ops
