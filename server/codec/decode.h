#pragma once

#include <memory>

#include "server/codec/buffer.h"
#include "server/codec/image.h"

namespace stoker {

/// Reads a file of any supported format, told by its content, as Pillow's convert() to one or
/// three channels would. The bytes and the scratch must outlive the reader.
std::unique_ptr<ImageReader> open_image(Bytes file, int channels, Buffer& scratch);

/// Such as "JPEG", or "unknown".
const char* format_of(Bytes file);
bool is_jpeg(Bytes file);
std::unique_ptr<ImageReader> open_jpeg(Bytes file, int channels, Buffer& scratch);
std::unique_ptr<ImageReader> open_png(Bytes file, int channels, Buffer& scratch);

/// Throws SampleError for more than kMaxPixels.
void check_pixel_limit(const Shape& shape);

}  // namespace stoker
