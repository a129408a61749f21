#include "server/program/jpeg_reader.h"

#include <xxhash.h>

#include "server/codec/formats.h"
#include "server/codec/jpeg/reader.h"

namespace stoker::program {
namespace {

namespace jpeg = codec::jpeg;

jpeg::SeekIndex as_index(Bytes marks) {
  return {reinterpret_cast<const jpeg::Mark*>(marks.data()), marks.size() / sizeof(jpeg::Mark)};
}

class JpegReader final : public ImageReader {
 public:
  JpegReader(const cache::Loaded& file, int channels, const cache::SourceCache& cache,
             Buffer& scratch)
      : file_(file), channels_(channels), cache_(cache), scratch_(scratch) {
    try {
      open_own();
    } catch (const jpeg::Unusual&) {
      open_library();
    }
  }

  Shape shape() const override { return library_ ? library_->shape() : own().shape(); }

  void select(const Box& window) override {
    window_ = window;
    try {
      if (!library_) return own().select(window);
    } catch (const jpeg::Unusual&) {
      open_library();
    }
    library_->select(window);
  }

  ImageView next_rows(int count) override {
    if (library_) return library_->next_rows(count);
    try {
      const ImageView rows = own().next_rows(count);
      window_.y = {window_.y.begin + count, window_.y.size - count};
      return rows;
    } catch (const jpeg::Unusual&) {
      // The rows so far are the library's own, as are those of any window that ends there.
      open_library();
    }
    library_->select(window_);
    return library_->next_rows(count);
  }

  /// The own decoder has checked the whole file when it made the index.
  void check_rest() override {
    const storage::Version version = file_.status.version;
    if (!library_ || cache_.cache().is_known_whole(file_.key, version)) return;
    library_->check_rest();
    if (version != storage::kNoVersion) cache_.cache().note_whole(file_.key, version);
  }

 private:
  static jpeg::Reader& own() {
    thread_local const auto reader = std::make_unique<jpeg::Reader>();
    return *reader;
  }

  void open_library() { library_ = codec::open_jpeg(file_.bytes, channels_, scratch_); }

  void open_own() {
    const Bytes bytes = file_.bytes;
    // A stale index would give wrong pixels in silence, so it is tied to the very bytes.
    const std::uint64_t digest = cache_.has_indexes() ? XXH3_64bits(bytes.data(), bytes.size()) : 0;
    index_ = cache_.find_index(file_.key);
    system::thread_stats.had_index = true;
    if (!file_.index_marks.empty() && file_.index_digest == digest) {
      return own().open(bytes, channels_, as_index(bytes_of(file_.index_marks)));
    }
    if (index_ && index_->version == digest) {
      return own().open(bytes, channels_, as_index(index_->bytes()));
    }
    system::thread_stats.had_index = false;
    own().open(bytes, channels_);
    if (!cache_.has_indexes()) return;
    const std::vector<jpeg::Mark> marks = thin_out(own().index(), bytes.size());
    const Bytes made{reinterpret_cast<const std::uint8_t*>(marks.data()),
                     marks.size() * sizeof(jpeg::Mark)};
    file_.share_index ? file_.share_index(digest, made) : cache_.put_index(file_.key, digest, made);
  }

  const cache::Loaded& file_;
  int channels_;
  const cache::SourceCache& cache_;
  Buffer& scratch_;
  std::shared_ptr<const cache::Item> index_;
  /// What is left of it.
  Box window_;
  /// Null while the own decoder reads.
  std::unique_ptr<ImageReader> library_;
};

}  // namespace

std::unique_ptr<ImageReader> open_jpeg(const cache::Loaded& file, int channels,
                                       const cache::SourceCache& cache, Buffer& scratch) {
  return std::make_unique<JpegReader>(file, channels, cache, scratch);
}

}  // namespace stoker::program
