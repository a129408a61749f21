#pragma once

#include <memory>

#include "server/image/buffer.h"
#include "server/image/image.h"

namespace stoker::codec {

/// Reads a file of any supported format, told by its content, as Pillow's convert() to one,
/// three or four channels would. The bytes and the scratch must outlive the reader. Unless the file
/// `is_known_whole`, check_rest() must follow.
std::unique_ptr<ImageReader> open_image(Bytes file, int channels, Buffer& scratch,
                                        bool is_known_whole = false);
/// A mask's palette indices or gray levels, as they are stored. It lies in `out`, and has one
/// channel if they all fit a byte. Otherwise its four channels are the bytes of an int32, lowest
/// first, or its three are colours.
ImageView decode_mask(Bytes file, Buffer& scratch, Buffer& out);

/// Such as "JPEG", or "unknown".
const char* format_of(Bytes file);
bool is_jpeg(Bytes file);

}  // namespace stoker::codec
