#include <webp/demux.h>

#include <cstring>

#include "common/fail.h"
#include "server/codec/formats.h"
#include "server/system/memory_claim.h"

namespace stoker::codec {

// As in Pillow, every file is taken for an animation, and gives its first frame.
Shape decode_webp(Bytes file, Reading /*reading*/, Buffer& out) {
  constexpr const char* kDamaged = "the WebP is truncated or damaged";
  int width = 0;
  int height = 0;
  if (WebPGetInfo(file.data(), file.size(), &width, &height) == 0) throw SampleError(kDamaged);
  const Shape shape = checked_shape(width, height);
  std::uint8_t* pixels = out.resize(shape.size_bytes());
  // The library has two canvases, and for a lossless file one more.
  const system::MemoryClaim claim(3 * shape.size_bytes(), system::MemoryClaim::kForSample);

  const WebPData data{file.data(), file.size()};
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo canvas{};
  std::uint8_t* frame = nullptr;
  int time = 0;
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &canvas) == 0 ||
      checked_shape(canvas.canvas_width, canvas.canvas_height) != shape ||
      WebPAnimDecoderGetNext(decoder.get(), &frame, &time) == 0) {
    throw SampleError(kDamaged);
  }
  std::memcpy(pixels, frame, shape.size_bytes());
  return shape;
}

Bytes exif_of_webp(Bytes file) {
  const WebPData data{file.data(), file.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&data),
                                                                    WebPDemuxDelete);
  WebPChunkIterator found{};
  if (!chunks || WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &found) == 0) return {};
  const Bytes exif{found.chunk.bytes, found.chunk.size};
  WebPDemuxReleaseChunkIterator(&found);
  return exif;
}

}  // namespace stoker::codec
