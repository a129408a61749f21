#include <avif/avif.h>

#include "common/fail.h"
#include "server/codec/avif_colors.h"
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

  if (image.yuvFormat == AVIF_PIXEL_FORMAT_YUV400 &&
      image.matrixCoefficients == AVIF_MATRIX_COEFFICIENTS_IDENTITY) {
    image.matrixCoefficients = AVIF_MATRIX_COEFFICIENTS_BT601;
  }
  if (convert_as_pillow(image, decoder->alphaPresent != 0, pixels)) return declared;
  avifRGBImage rgb{};
  avifRGBImageSetDefaults(&rgb, &image);
  rgb.depth = 8;
  rgb.avoidLibYUV = static_cast<avifBool>(image.alphaPremultiplied == 0);
  rgb.pixels = pixels;
  rgb.rowBytes = 4 * image.width;
  check_avif(avifImageYUVToRGB(&image, &rgb));
  return declared;
}

int orientation_of_avif(Bytes file) {
  // By quarter turns against the clock, and then no mirror, top for bottom, or left for right.
  constexpr int kTags[4][3] = {{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}};
  const AvifDecoder decoder = parse_avif(file);
  const avifImage& image = *decoder->image;
  // The one member of `imir` has changed its name between versions.
  const auto [axis] = image.imir;
  return kTags[(image.transformFlags & AVIF_TRANSFORM_IROT) != 0 ? image.irot.angle % 4 : 0]
              [(image.transformFlags & AVIF_TRANSFORM_IMIR) != 0 ? 1 + axis % 2 : 0];
}

}  // namespace stoker::codec
