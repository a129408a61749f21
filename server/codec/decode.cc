#include "server/codec/decode.h"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "common/fail.h"
#include "server/codec/formats.h"
#include "server/codec/interleaved_reader.h"
#include "server/system/sample_stats.h"

namespace stoker::codec {
namespace {

using namespace std::string_view_literals;

struct Format {
  const char* name;
  std::string_view magic;
  std::size_t magic_offset = 0;
  /// Null for JPEG, which is read in strips, and for formats that are only named.
  Shape (*decode)(Bytes, Reading, Buffer&) = nullptr;
};

constexpr Format kFormats[] = {
    {"JPEG", "\xff\xd8\xff"},
    {"PNG", "\x89PNG\r\n\x1a\n", 0, decode_png},
    {"WebP", "WEBPVP8", 8, decode_webp},
    {"BMP", "BM", 0, decode_bmp},
    {"TIFF", "II*\0"sv, 0, decode_tiff},
    {"TIFF", "MM\0*"sv, 0, decode_tiff},
    {"TIFF", "II+\0"sv, 0, decode_tiff},
    {"TIFF", "MM\0+"sv, 0, decode_tiff},
    {"PPM", "P1", 0, decode_pnm},
    {"PPM", "P2", 0, decode_pnm},
    {"PPM", "P3", 0, decode_pnm},
    {"PPM", "P4", 0, decode_pnm},
    {"PPM", "P5", 0, decode_pnm},
    {"PPM", "P6", 0, decode_pnm},
    {"GIF", "GIF87a", 0, decode_gif},
    {"GIF", "GIF89a", 0, decode_gif},
    {"AVIF", "ftypavi", 4, decode_avif},
    // These two brands name only the container.
    {"AVIF", "ftypmif1", 4, decode_avif},
    {"AVIF", "ftypmsf1", 4, decode_avif},
    {"HEIF", "ftyphei", 4},
    {"JPEG 2000", "jP  ", 4},
    {"Git LFS pointer", "version https://git-lfs"},
};

const Format* find_format(Bytes file) {
  const std::string_view text = text_of(file);
  const auto* found = std::ranges::find_if(kFormats, [&](const Format& format) {
    return text.substr(std::min(format.magic_offset, text.size())).starts_with(format.magic);
  });
  return found == std::end(kFormats) ? nullptr : found;
}

Shape decode_whole(Bytes file, Reading reading, Buffer& out) {
  constexpr const char* kRead = "JPEG, PNG, WebP, AVIF, GIF, BMP, TIFF or PPM";
  if (file.empty()) throw SampleError("the file is empty");
  const Format* format = find_format(file);
  if (format == nullptr) fail<SampleError>("its content is not {}", kRead);
  if (format->decode == nullptr) {
    fail<SampleError>("it is a {} file; replace it by {}", format->name, kRead);
  }
  return format->decode(file, reading, out);
}

class WholeImageReader final : public InterleavedReader {
 public:
  WholeImageReader(const Shape& shape, const Buffer& pixels)
      : InterleavedReader(shape), pixels_{pixels.data(), std::ptrdiff_t{4} * shape.width} {}

 private:
  InterleavedView decode(const Box& window) override {
    return pixels_.from(window.x.begin, window.y.begin);
  }

  InterleavedView pixels_;
};

std::unique_ptr<ImageReader> open_any(Bytes file, int channels, Reading reading,
                                      bool is_known_whole, Buffer& scratch) {
  const std::string_view format = format_of(file);
  if (channels == 4 && format != "PNG" && format != "WebP") {
    throw SampleError("alpha is read only from PNG and WebP files");
  }
  if (format == "JPEG") return open_jpeg(file, channels, scratch);
  if (auto reader = format == "PNG"    ? open_plain_png(file, channels, reading, scratch)
                    : format == "WebP" ? open_still_webp(file, channels, is_known_whole, scratch)
                                       : nullptr) {
    return reader;
  }
  const Shape shape = decode_whole(file, reading, scratch);
  return std::make_unique<WholeImageReader>(
      Shape{shape.width, shape.height, shape.channels == 4 ? 4 : channels}, scratch);
}

}  // namespace

bool is_jpeg(Bytes file) { return find_format(file) == kFormats; }

const char* format_of(Bytes file) {
  const Format* format = find_format(file);
  return format == nullptr ? "unknown" : format->name;
}

std::unique_ptr<ImageReader> open_image(Bytes file, int channels, Buffer& scratch,
                                        bool is_known_whole) {
  return open_any(file, channels, Reading::kColors, is_known_whole, scratch);
}

ImageView decode_mask(Bytes file, Buffer& scratch, Buffer& out) {
  const auto reader = open_any(file, 3, Reading::kIndices, false, scratch);
  ImageView mask = copy_whole(*reader, out);
  reader->check_rest();
  const auto adds_nothing = [&](int channel) {
    const Bytes plane(mask.plane(channel), mask.shape.pixels());
    if (mask.shape.channels == 3) return std::memcmp(mask.data, plane.data(), plane.size()) == 0;
    return std::ranges::max(plane) == 0;
  };
  if (adds_nothing(1) && adds_nothing(2) && (mask.shape.channels == 3 || adds_nothing(3))) {
    mask.shape.channels = 1;
  }
  return mask;
}

Shape checked_shape(std::int64_t width, std::int64_t height) {
  if (width < 1 || height < 1) fail<SampleError>("it claims {} x {} pixels", width, height);
  if (width > kMaxPixels / height) {
    fail<SampleError>("its {} x {} pixels are over the limit of {}", width, height, kMaxPixels);
  }
  return {static_cast<int>(width), static_cast<int>(height), 3};
}

void put_deep_level(std::int32_t level, Reading reading, std::uint8_t* pixel) {
  if (reading == Reading::kIndices) {
    std::memcpy(pixel, &level, sizeof level);
    return;
  }
  if (level < 0 || level > 255) system::thread_stats.has_clamped_levels = true;
  std::memset(pixel, std::clamp(level, 0, 255), 4);
}

Shape deep_shape(Shape shape, Reading reading) {
  if (reading == Reading::kIndices) shape.channels = 4;
  return shape;
}

void fail_on_deep_colors() {
  throw SampleError("it holds 16-bit colours, not class numbers; save it as a gray PNG");
}

}  // namespace stoker::codec
