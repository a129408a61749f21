#include <webp/demux.h>

#include <cstring>

#include "server/codec/formats.h"
#include "server/codec/interleaved_reader.h"
#include "server/system/memory_claim.h"
#include "stoker/error.h"

namespace stoker::codec {
namespace {

constexpr const char* kDamagedWebp = "the WebP is truncated or damaged";

using Demuxer = std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)>;

Demuxer demux(Bytes file) {
  const WebPData data{file.data(), file.size()};
  return {WebPDemux(&data), WebPDemuxDelete};
}

class StillWebpReader final : public InterleavedReader {
 public:
  StillWebpReader(Bytes file, const Shape& shape, bool is_known_whole, Buffer& scratch)
      : InterleavedReader(shape), file_(file), is_known_whole_(is_known_whole), scratch_(scratch) {}

 private:
  /// Upsampling takes a crop's edge for the image's, and the crop starts at an even place.
  static Span with_margin(const Span& pixels, int size) {
    const int begin = std::max(pixels.begin - 2, 0) / 2 * 2;
    return {begin, std::min(pixels.end() + 2, size) - begin};
  }

  InterleavedView decode(const Box& window) override {
    const Span x = with_margin(window.x, shape().width);
    Span y = with_margin(window.y, shape().height);
    // The library stops at the crop's last row, and would miss damage below.
    if (!is_known_whole_) y.size = shape().height - y.begin;
    const std::size_t size_bytes = rgba_bytes({x.size, y.size});

    WebPDecoderConfig config;
    if (WebPInitDecoderConfig(&config) == 0) throw SampleError(kDamagedWebp);
    config.options.use_cropping = 1;
    config.options.crop_left = x.begin;
    config.options.crop_top = y.begin;
    config.options.crop_width = x.size;
    config.options.crop_height = y.size;
    config.output.colorspace = MODE_RGBA;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = {scratch_.resize(size_bytes), 4 * x.size, size_bytes};
    // For a lossless file, the library holds all pixels.
    const system::MemoryClaim claim(rgba_bytes(shape()), system::MemoryClaim::kForSample);
    if (WebPDecode(file_.data(), file_.size(), &config) != VP8_STATUS_OK) {
      throw SampleError(kDamagedWebp);
    }
    return InterleavedView{scratch_.data(), std::ptrdiff_t{4} * x.size}.from(
        window.x.begin - x.begin, window.y.begin - y.begin);
  }

  Bytes file_;
  bool is_known_whole_;
  Buffer& scratch_;
};

}  // namespace

std::unique_ptr<ImageReader> open_still_webp(Bytes file, int channels, bool is_known_whole,
                                             Buffer& scratch) {
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(file.data(), file.size(), &features) != VP8_STATUS_OK ||
      features.has_animation != 0 || features.has_alpha != 0 || !demux(file)) {
    return nullptr;
  }
  Shape shape = checked_shape(features.width, features.height);
  shape.channels = channels;
  return std::make_unique<StillWebpReader>(file, shape, is_known_whole, scratch);
}

// As in Pillow, the file is taken for an animation, and gives its first frame.
Shape decode_webp(Bytes file, Reading /*reading*/, Buffer& out) {
  int width = 0;
  int height = 0;
  if (WebPGetInfo(file.data(), file.size(), &width, &height) == 0) throw SampleError(kDamagedWebp);
  const Shape shape = checked_shape(width, height);
  std::uint8_t* pixels = out.resize(rgba_bytes(shape));
  // The library has two canvases, and for a lossless file one more.
  const system::MemoryClaim claim(3 * rgba_bytes(shape), system::MemoryClaim::kForSample);

  const WebPData data{file.data(), file.size()};
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo canvas{};
  std::uint8_t* frame = nullptr;
  int time = 0;
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &canvas) == 0 ||
      checked_shape(canvas.canvas_width, canvas.canvas_height) != shape ||
      WebPAnimDecoderGetNext(decoder.get(), &frame, &time) == 0) {
    throw SampleError(kDamagedWebp);
  }
  std::memcpy(pixels, frame, rgba_bytes(shape));
  return shape;
}

Bytes exif_of_webp(Bytes file) {
  const Demuxer chunks = demux(file);
  WebPChunkIterator found{};
  if (!chunks || WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &found) == 0) return {};
  const Bytes exif{found.chunk.bytes, found.chunk.size};
  WebPDemuxReleaseChunkIterator(&found);
  return exif;
}

}  // namespace stoker::codec
