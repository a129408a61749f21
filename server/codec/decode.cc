#include "server/codec/decode.h"

#include <string_view>

#include "common/fail.h"

namespace stoker {

bool is_jpeg(Bytes file) {
  return file.size() >= 3 && file[0] == 0xff && file[1] == 0xd8 && file[2] == 0xff;
}

const char* format_of(Bytes file) {
  using namespace std::string_view_literals;
  const std::string_view head(reinterpret_cast<const char*>(file.data()), file.size());
  if (is_jpeg(file)) return "JPEG";
  for (const auto& [magic, format] : {std::pair{"\x89PNG\r\n\x1a\n"sv, "PNG"},
                                      {"RIFF", "WebP"},
                                      {"BM", "BMP"},
                                      {"GIF8", "GIF"},
                                      {"II*\0"sv, "TIFF"},
                                      {"MM\0*"sv, "TIFF"},
                                      {"P5", "PGM"},
                                      {"P6", "PPM"}}) {
    if (head.starts_with(magic)) return format;
  }
  return "unknown";
}

std::unique_ptr<ImageReader> open_image(Bytes file, int channels, Buffer& scratch) {
  const std::string_view format = format_of(file);
  if (format == "JPEG") return open_jpeg(file, channels, scratch);
  if (format == "PNG") return open_png(file, channels, scratch);
  if (file.empty()) throw SampleError("the file is empty");
  if (format == "unknown") throw SampleError("its content is neither JPEG nor PNG");
  fail<SampleError>("it is a {} file, and only JPEG and PNG are read; convert it", format);
}

void check_pixel_limit(const Shape& shape) {
  if (shape.pixels() > kMaxPixels) {
    fail<SampleError>("its {} x {} pixels are over the limit of {}", shape.width, shape.height,
                      kMaxPixels);
  }
}

}  // namespace stoker
