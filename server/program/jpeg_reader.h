#pragma once

#include <memory>

#include "server/cache/source_cache.h"

namespace stoker::program {

/// Reads a JPEG with Stoker's own decoder, from its packed coefficients or with the cache's seek
/// index. libjpeg-turbo takes over, even in the midst of the image, if the file turns out to be
/// unusual. A thread can use one at a time.
class JpegReader final : public ImageReader {
 public:
  /// The arguments must outlast it.
  JpegReader(const cache::Loaded& file, int channels, const cache::SourceCache& cache,
             Buffer& scratch);
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() override;

  /// Before select(). Offers the cache the packed coefficients, and from then on reads those.
  void pack();
  /// The own decoder has checked the whole file when it made the index.
  bool needs_no_check() const { return !library_; }

  Shape shape() const override;
  void select(const Box& window) override;
  ImageView next_rows(int count) override;
  void check_rest() override;

 private:
  void open_own();
  void open_library();

  const cache::Loaded& file_;
  int channels_;
  const cache::SourceCache& cache_;
  Buffer& scratch_;
  std::shared_ptr<const cache::Item> index_;
  bool has_packed_ = false;
  /// The rows that are still to be read.
  Box window_;
  /// Null while the own decoder reads.
  std::unique_ptr<ImageReader> library_;
};

}  // namespace stoker::program
