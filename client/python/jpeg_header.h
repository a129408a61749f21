#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string_view>

namespace stoker::python {

struct JpegHeader {
  int width = 0;
  int height = 0;
  /// 1 or 3.
  int channels = 0;
  /// EXIF or XMP, which may turn the image.
  bool has_tags = false;
};

/// Gives the file's bytes from an offset on: so many or more, unless it ends before.
using ReadAt = std::function<std::string_view(std::size_t offset_bytes, std::size_t size_bytes)>;

/// Nothing unless the header is so plain that Pillow's parser, which takes ten times as long, would
/// accept it as a single, sequential JPEG and without a warning.
std::optional<JpegHeader> read_plain_jpeg_header(const ReadAt& read_at);

}  // namespace stoker::python
