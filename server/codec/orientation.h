#pragma once

// Orientations have EXIF's numbers, from 1 to 8.

#include "server/image/buffer.h"
#include "server/image/image.h"

namespace stoker::codec {

inline constexpr int kUpright = 1;
/// From this tag on, width and height change places.
inline constexpr int kFirstSideways = 5;

/// Of a JPEG, PNG, WebP or AVIF file. One without a valid tag is upright.
int orientation_of(Bytes file);
ImageView turn_upright(const ImageView& image, int orientation, Buffer& out);

}  // namespace stoker::codec
