#include "server/codec/orientation.h"

#include <endian.h>
#include <libexif/exif-data.h>

#include <cstring>
#include <string>

#include "server/codec/decode.h"
#include "server/codec/formats.h"

namespace stoker::codec {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kExifMark = "Exif\0\0"sv;

Bytes exif_of_jpeg(Bytes file) {
  constexpr int kApp1 = 0xe1;
  constexpr int kStartOfScan = 0xda;
  for (std::size_t at = 2;
       at + 4 <= file.size() && file[at] == 0xff && file[at + 1] != kStartOfScan;) {
    const Bytes content = file.subspan(at + 4);
    if (file[at + 1] == kApp1 && text_of(content).starts_with(kExifMark)) {
      return content.first(std::min<std::size_t>(content.size(), file[at + 2] << 8 | file[at + 3]));
    }
    at += file[at + 1] == 0xff ? 1 : 2 + (file[at + 2] << 8 | file[at + 3]);
  }
  return {};
}

Bytes exif_of_png(Bytes file) {
  for (std::size_t at = 8; at + 8 <= file.size();) {
    std::uint32_t size = 0;
    std::memcpy(&size, &file[at], 4);
    const std::string_view content = text_of(file).substr(at + 8, be32toh(size));
    if (text_of(file).substr(at + 4, 4) == "eXIf") return bytes_of(content);
    at += 12 + content.size();
  }
  return {};
}

}  // namespace

int orientation_of(Bytes file) {
  const std::string_view format = format_of(file);
  if (format == "AVIF") return orientation_of_avif(file);
  std::string exif(text_of(format == "JPEG"   ? exif_of_jpeg(file)
                           : format == "PNG"  ? exif_of_png(file)
                           : format == "WebP" ? exif_of_webp(file)
                                              : Bytes()));
  if (exif.empty()) return kUpright;
  if (!exif.starts_with(kExifMark)) exif.insert(0, kExifMark);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(bytes_of(exif).data(), exif.size()), exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return kUpright;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation > kUpright && orientation <= 8 ? orientation : kUpright;
}

ImageView turn_upright(const ImageView& image, int orientation, Buffer& out) {
  const Shape stored = image.shape;
  const bool is_transposed = orientation >= kFirstSideways;
  const bool starts_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool starts_below =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const Shape shape = is_transposed ? Shape{stored.height, stored.width, stored.channels} : stored;
  std::ptrdiff_t across = starts_right ? -1 : 1;
  std::ptrdiff_t down = starts_below ? -image.stride_bytes : image.stride_bytes;
  if (is_transposed) std::swap(across, down);

  // In strips, so that a transposition finds its columns in the CPU's cache.
  constexpr int kStripColumns = 64;
  const PackedImage upright = PackedImage::in(out, shape);
  for (int channel = 0; channel < shape.channels; ++channel) {
    const std::uint8_t* first = image.row(channel, starts_below ? stored.height - 1 : 0) +
                                (starts_right ? stored.width - 1 : 0);
    const int step = is_transposed ? kStripColumns : shape.width;
    for (int left = 0; left < shape.width; left += step) {
      const int right = std::min(left + step, shape.width);
      for (int y = 0; y < shape.height; ++y) {
        std::uint8_t* __restrict to = upright.row(channel, y);
        for (int x = left; x < right; ++x) to[x] = first[y * down + x * across];
      }
    }
  }
  return upright.view();
}

}  // namespace stoker::codec
