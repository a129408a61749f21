#include "server/program/jpeg_reader.h"

#include <xxhash.h>

#include "server/codec/formats.h"
#include "server/codec/jpeg/reader.h"
#include "server/codec/orientation.h"
#include "stoker/error.h"

namespace stoker::program {
namespace {

namespace jpeg = codec::jpeg;

jpeg::SeekIndex as_index(Bytes marks) {
  return {reinterpret_cast<const jpeg::Mark*>(marks.data()), marks.size() / sizeof(jpeg::Mark)};
}

jpeg::Reader& own_reader() {
  thread_local const auto reader = std::make_unique<jpeg::Reader>();
  return *reader;
}

jpeg::Packer& own_packer() {
  thread_local jpeg::Packer packer;
  return packer;
}

}  // namespace

JpegReader::JpegReader(const cache::Loaded& file, int channels, const cache::SourceCache& cache,
                       Buffer& scratch)
    : file_(file), channels_(channels), cache_(cache), scratch_(scratch) {
  try {
    file.packed.empty() ? open_own() : own_reader().open_packed(file.packed, channels);
  } catch (const jpeg::Unusual&) {
    open_library();
  }
}

JpegReader::~JpegReader() {
  if (has_packed_) own_packer().trim();
}

void JpegReader::open_library() { library_ = codec::open_jpeg(file_.bytes, channels_, scratch_); }

void JpegReader::open_own() {
  const Bytes bytes = file_.bytes;
  // A stale index would give wrong pixels in silence, so it is tied to the very bytes.
  const std::uint64_t digest = cache_.has_indexes() ? XXH3_64bits(bytes.data(), bytes.size()) : 0;
  index_ = cache_.find_index(file_.key);
  system::thread_stats.had_index = true;
  if (!file_.index_marks.empty() && file_.index_digest == digest) {
    return own_reader().open(bytes, channels_, as_index(bytes_of(file_.index_marks)));
  }
  if (index_ && index_->version == digest) {
    return own_reader().open(bytes, channels_, as_index(index_->bytes()));
  }
  system::thread_stats.had_index = false;
  own_reader().open(bytes, channels_);
  if (!cache_.has_indexes()) return;
  const std::vector<jpeg::Mark> marks = thin_out(own_reader().index(), bytes.size());
  const Bytes made{reinterpret_cast<const std::uint8_t*>(marks.data()),
                   marks.size() * sizeof(jpeg::Mark)};
  file_.share_index ? file_.share_index(digest, made) : cache_.put_index(file_.key, digest, made);
}

void JpegReader::pack() {
  has_packed_ = true;
  try {
    library_ ? codec::pack_with_libjpeg(file_.bytes, own_packer())
             : own_reader().pack(own_packer());
  } catch (const jpeg::Unusual&) {
    return cache_.put_packed(file_, {}, false);
  } catch (const SampleError&) {
    // Whether the sample fails is for the decoding to say, which may also need less memory.
    return cache_.put_packed(file_, {}, false);
  }
  const Bytes packed = own_packer().finish(codec::orientation_of(file_.bytes));
  cache_.put_packed(file_, packed, library_ != nullptr);
  library_.reset();
  own_reader().open_packed(packed, channels_);
}

Shape JpegReader::shape() const { return library_ ? library_->shape() : own_reader().shape(); }

void JpegReader::select(const Box& window) {
  window_ = window;
  library_ ? library_->select(window) : own_reader().select(window);
}

ImageView JpegReader::next_rows(int count) {
  if (library_) return library_->next_rows(count);
  try {
    const ImageView rows = own_reader().next_rows(count);
    window_.y = {window_.y.begin + count, window_.y.size - count};
    return rows;
  } catch (const jpeg::Unusual&) {
    // The rows so far are the library's own, as are those of any window that ends there.
    open_library();
  }
  library_->select(window_);
  return library_->next_rows(count);
}

void JpegReader::check_rest() {
  if (library_) library_->check_rest();
}

}  // namespace stoker::program
