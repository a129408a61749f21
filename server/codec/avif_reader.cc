#include <avif/avif.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/fail.h"
#include "server/codec/formats.h"
#include "server/system/memory_claim.h"

namespace stoker::codec {
namespace {

using AvifDecoder = std::unique_ptr<avifDecoder, void (*)(avifDecoder*)>;

void check_avif(avifResult result) {
  if (result == AVIF_RESULT_OK) return;
  if (result == AVIF_RESULT_INVALID_FTYP) {
    throw SampleError("it is a HEIF file that is no AVIF; replace it by JPEG or PNG");
  }
  fail<SampleError>("the AVIF is truncated or damaged: {}", avifResultToString(result));
}

AvifDecoder parse_avif(Bytes file) {
  AvifDecoder decoder(avifDecoderCreate(), avifDecoderDestroy);
  if (!decoder) throw std::bad_alloc();
  // Some encoders get these wrong, and Pillow reads their files.
  decoder->strictFlags &= ~(AVIF_STRICT_CLAP_VALID | AVIF_STRICT_PIXI_REQUIRED);
  check_avif(avifDecoderSetIOMemory(decoder.get(), file.data(), file.size()));
  check_avif(avifDecoderParse(decoder.get()));
  return decoder;
}

/// Pillow's libavif drops the low bits first wherever libyuv has only an 8-bit conversion. Older
/// versions take another way then, with other levels.
bool is_narrowed_first(const avifImage& image, bool has_alpha) {
  const auto matrix = image.matrixCoefficients;
  const bool has_usual_matrix =
      matrix == AVIF_MATRIX_COEFFICIENTS_BT709 || matrix == AVIF_MATRIX_COEFFICIENTS_UNSPECIFIED ||
      matrix == AVIF_MATRIX_COEFFICIENTS_BT470BG || matrix == AVIF_MATRIX_COEFFICIENTS_BT601 ||
      matrix == AVIF_MATRIX_COEFFICIENTS_BT2020_NCL;
  if (image.depth == 8 || !has_usual_matrix) return false;
  if (image.yuvFormat == AVIF_PIXEL_FORMAT_YUV400) return has_alpha;
  return !has_alpha || (image.depth == 12 && image.yuvFormat != AVIF_PIXEL_FORMAT_YUV420);
}

/// The planes of the result lie in `out`.
avifImage narrowed(const avifImage& deep, Buffer& out) {
  avifImage image = deep;
  image.depth = 8;
  avifPixelFormatInfo format{};
  avifGetPixelFormatInfo(deep.yuvFormat, &format);
  std::uint8_t* next = out.resize(std::size_t{4} * deep.width * deep.height);
  const auto narrow = [&](std::uint8_t*& plane, std::uint32_t& row_bytes, int shift_x,
                          int shift_y) {
    if (plane == nullptr) return;
    const std::uint32_t width = (deep.width + shift_x) >> shift_x;
    const std::uint8_t* row = std::exchange(plane, next);
    for (std::uint32_t y = 0; y < (deep.height + shift_y) >> shift_y; ++y, row += row_bytes) {
      const auto* levels = reinterpret_cast<const std::uint16_t*>(row);
      next = std::transform(levels, levels + width, next,
                            [&](std::uint16_t level) { return level >> (deep.depth - 8); });
    }
    row_bytes = width;
  };
  narrow(image.alphaPlane, image.alphaRowBytes, 0, 0);
  narrow(image.yuvPlanes[0], image.yuvRowBytes[0], 0, 0);
  for (const int plane : {1, 2})
    narrow(image.yuvPlanes[plane], image.yuvRowBytes[plane], format.chromaShiftX,
           format.chromaShiftY);
  return image;
}

/// In place.
void widen_to_four_bytes(std::uint8_t* pixels, std::size_t count) {
  for (std::size_t i = count; i-- > 0;) std::memmove(pixels + 4 * i, pixels + 3 * i, 3);
}

}  // namespace

Shape decode_avif(Bytes file, Reading /*reading*/, Buffer& out) {
  const AvifDecoder decoder = parse_avif(file);
  const Shape declared = checked_shape(decoder->image->width, decoder->image->height);
  std::uint8_t* pixels = out.resize(rgba_bytes(declared));
  // The library has the planes, of up to two bytes a sample, and a frame to work in.
  const system::MemoryClaim claim(3 * rgba_bytes(declared), system::MemoryClaim::kForSample);
  check_avif(avifDecoderNextImage(decoder.get()));
  avifImage image = *decoder->image;
  if (checked_shape(image.width, image.height) != declared)
    check_avif(AVIF_RESULT_ISPE_SIZE_MISMATCH);

  // The layout decides which arithmetic the library uses, so it is the one that Pillow asks for.
  const bool has_alpha = decoder->alphaPresent != 0;
  const bool is_gray = image.yuvFormat == AVIF_PIXEL_FORMAT_YUV400;
  if (is_gray && image.matrixCoefficients == AVIF_MATRIX_COEFFICIENTS_IDENTITY)
    image.matrixCoefficients = AVIF_MATRIX_COEFFICIENTS_BT601;
  Buffer planes;
  if (is_narrowed_first(image, has_alpha)) image = narrowed(image, planes);
  avifRGBImage rgb{};
  avifRGBImageSetDefaults(&rgb, &image);
  rgb.depth = 8;
  rgb.format = has_alpha ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
  rgb.avoidLibYUV = static_cast<avifBool>(is_gray && !has_alpha);
  rgb.pixels = pixels;
  rgb.rowBytes = image.width * avifRGBImagePixelSize(&rgb);
  check_avif(avifImageYUVToRGB(&image, &rgb));
  if (!has_alpha) widen_to_four_bytes(pixels, declared.pixels());
  return declared;
}

int orientation_of_avif(Bytes file) {
  // By quarter turns against the clock, and then no mirror, top for bottom, or left for right.
  constexpr int kTags[4][3] = {{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}};
  const AvifDecoder decoder = parse_avif(file);
  const avifImage& image = *decoder->image;
  // Its one member has changed its name between versions.
  const auto [axis] = image.imir;
  return kTags[(image.transformFlags & AVIF_TRANSFORM_IROT) != 0 ? image.irot.angle % 4 : 0]
              [(image.transformFlags & AVIF_TRANSFORM_IMIR) != 0 ? 1 + axis % 2 : 0];
}

}  // namespace stoker::codec
