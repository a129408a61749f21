#pragma once

#include <memory>
#include <optional>
#include <string>

#include "proto/program.pb.h"
#include "server/cache/source_cache.h"
#include "server/ops/canvas.h"
#include "server/program/jpeg_reader.h"
#include "server/program/timed_reader.h"

namespace stoker::program {

/// A program's input, on its way from what was loaded to a canvas. It decodes no more than is
/// needed, and adds to the cache. The pixels are the same whichever tier they come from.
///
/// It uses its thread's scratch memory from its first call up to end(), so a thread works on one at
/// a time. Calls throw SampleError with the cause but no location.
class SourceImage {
 public:
  /// All three must outlast it.
  SourceImage(const cache::Loaded& loaded, const proto::Decoding& decoding,
              const cache::SourceCache& cache)
      : loaded_(&loaded), decoding_(&decoding), cache_(&cache) {}
  /// For pixels that are in memory already.
  explicit SourceImage(const ImageView& pixels);
  SourceImage(const SourceImage&) = delete;
  SourceImage& operator=(const SourceImage&) = delete;
  ~SourceImage();

  /// As it is decoded, before any operation.
  Shape shape();
  /// The EXIF tag that it is turned by, once its shape is known.
  int orientation() const { return orientation_; }
  /// Starts the canvas on the image. Returns how many of the input's operations it has been
  /// through.
  int begin(const proto::Program::Input& input, ops::Canvas& canvas);
  /// Once the canvas has read what it needs. Throws for damage anywhere else in the file.
  void end();

  /// Goes in front of its errors, where a program has several inputs.
  std::string label;

 private:
  void open();
  void open_mask();
  bool is_known_whole() const;
  void read_from(const cache::Item& pixels);
  void add_pixels(const cache::PixelHeader& header, ImageReader& pixels, cache::Item& room);

  const cache::Loaded* loaded_ = nullptr;
  const proto::Decoding* decoding_ = nullptr;
  const cache::SourceCache* cache_ = nullptr;

  Shape shape_;
  int orientation_ = 1;
  bool has_decoded_mask_ = false;
  /// The reader in use is one of the next three.
  ImageReader* reader_ = nullptr;
  std::optional<JpegReader> jpeg_;
  std::unique_ptr<ImageReader> decoder_;
  std::optional<MemoryReader> in_memory_;
  std::optional<TimedReader> timed_;
  /// Pixels that this visit has added to the cache, and reads back.
  std::shared_ptr<cache::Item> added_;
};

int channels_of(const proto::Decoding& decoding);

/// `fixed` says what is done to the image at each visit, in any form, or is empty.
cache::PixelDigests pixel_digests(const proto::Decoding& decoding, std::string_view fixed);
cache::PixelDigests pixel_digests(const proto::Program::Input& input);

}  // namespace stoker::program
