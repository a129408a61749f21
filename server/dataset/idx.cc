#include <endian.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <vector>

#include "common/fail.h"
#include "proto/protocol.pb.h"
#include "server/dataset/digest.h"
#include "server/dataset/opening.h"
#include "server/dataset/registry.h"

namespace stoker::dataset {
namespace {

/// A file from start to end, unpacked if it is gzipped. Throws SampleError.
class PlainBytes {
 public:
  explicit PlainBytes(const storage::LargeFile& file)
      : file_(file), is_gzipped_(file.read(0, 2) == "\x1f\x8b") {
    constexpr int kWithGzipHeader = 16 + MAX_WBITS;
    if (inflateInit2(&zlib_, kWithGzipHeader) != Z_OK) throw std::bad_alloc();
  }
  PlainBytes(const PlainBytes&) = delete;
  PlainBytes& operator=(const PlainBytes&) = delete;
  ~PlainBytes() { inflateEnd(&zlib_); }

  /// Returns less than was asked for only at the end.
  std::size_t read(void* out, std::size_t size_bytes) {
    if (is_gzipped_) return unpack(static_cast<Bytef*>(out), size_bytes);
    size_bytes = std::min<std::size_t>(size_bytes, file_.size_bytes() - offset_bytes_);
    file_.read(offset_bytes_, size_bytes, out);
    offset_bytes_ += static_cast<std::int64_t>(size_bytes);
    return size_bytes;
  }

 private:
  static constexpr std::size_t kBlockBytes = 1 << 20;

  std::size_t unpack(Bytef* out, std::size_t size_bytes) {
    for (zlib_.next_out = out; zlib_.next_out < out + size_bytes && !has_ended_;) {
      if (zlib_.avail_in == 0) {
        block_ = file_.read(offset_bytes_, kBlockBytes);
        offset_bytes_ += std::ssize(block_);
        zlib_.next_in = reinterpret_cast<Bytef*>(block_.data());
        zlib_.avail_in = block_.size();
      }
      zlib_.avail_out = std::min<std::size_t>(out + size_bytes - zlib_.next_out, kBlockBytes);
      const int result = inflate(&zlib_, Z_NO_FLUSH);
      if (result == Z_STREAM_END) {
        // As for gzip, another member may follow, and anything else does not count.
        has_ended_ = file_.read(offset_bytes_ - zlib_.avail_in, 2) != "\x1f\x8b";
        inflateReset(&zlib_);
      } else if (result != Z_OK) {
        throw SampleError(zlib_.msg != nullptr ? zlib_.msg : "unexpected end of file");
      }
    }
    return zlib_.next_out - out;
  }

  const storage::LargeFile& file_;
  bool is_gzipped_;
  std::int64_t offset_bytes_ = 0;
  std::string block_;
  z_stream zlib_{};
  bool has_ended_ = false;
};

/// An array of unsigned bytes, in MNIST's format.
class IdxFile {
 public:
  IdxFile(const std::string& path, int rank, const char* role) : path_(path) {
    opening(path, [&] {
      const storage::LargeFile file(path);
      version_ = file.status().version;
      PlainBytes stream(file);
      read_header(stream, rank, role);
      read_values(stream);
    });
  }

  const std::string& path() const { return path_; }
  int extent(int axis) const { return static_cast<int>(extents_[axis]); }
  Bytes values() const { return {values_.data(), values_.size() - kSlackBytes}; }
  bool is_current() const { return storage::is_unchanged(path_, version_); }

 private:
  void read_header(PlainBytes& stream, int rank, const char* role) {
    constexpr int kUnsignedByte = 8;
    std::array<std::uint8_t, 4> magic{};
    if (stream.read(magic.data(), 4) != 4 || magic[0] != 0 || magic[1] != 0) {
      fail<ConfigError>("{} is not an IDX file, plain or gzipped", path_);
    }
    if (magic[2] != kUnsignedByte) {
      fail<ConfigError>("{} holds values of type {:#04x}, not unsigned bytes", path_, magic[2]);
    }
    if (magic[3] != rank) {
      fail<ConfigError>("{} has {} dimension(s), but {} have {}; are the two files swapped?", path_,
                        magic[3], role, rank);
    }
    for (std::uint32_t& extent : std::span(extents_).first(rank)) {
      if (stream.read(&extent, 4) != 4) fail<ConfigError>("{} ends within its header", path_);
      extent = be32toh(extent);
      if (extent == 0) fail<ConfigError>("{} is empty", path_);
    }
    if (extents_[0] > INT32_MAX || std::uint64_t{extents_[1]} * extents_[2] > kMaxPixels) {
      fail<ConfigError>("{} claims {} images of {} x {}, which is over the limit", path_,
                        extents_[0], extents_[1], extents_[2]);
    }
  }

  void read_values(PlainBytes& stream) {
    const std::size_t size_bytes = std::size_t{extents_[0]} * extents_[1] * extents_[2];
    // Memory grows with what is really there, whatever the header claims.
    constexpr std::size_t kFirstChunkBytes = std::size_t{64} << 20;
    while (values_.size() < size_bytes) {
      const std::size_t have = values_.size();
      const std::size_t chunk = std::min(size_bytes - have, std::max(have, kFirstChunkBytes));
      values_.reserve(have + chunk + kSlackBytes);
      values_.resize(have + chunk);
      if (const std::size_t got = stream.read(&values_[have], chunk); got < chunk) {
        fail<ConfigError>("{} is truncated: it has {} of its {} values", path_, have + got,
                          size_bytes);
      }
    }
    // Reading on also has gzip's checksum verified.
    if (char extra = 0; stream.read(&extra, 1) != 0) {
      fail<ConfigError>("{} has more than the {} values that its header names", path_, size_bytes);
    }
    values_.resize(size_bytes + kSlackBytes);
  }

  std::string path_;
  storage::Version version_;
  std::array<std::uint32_t, 3> extents_{1, 1, 1};
  std::vector<std::uint8_t> values_;
};

class Idx final : public Dataset {
 public:
  Idx(const std::string& images, const std::string& labels)
      : images_(images, 3, "images"),
        labels_(labels, 1, "labels"),
        shape_{images_.extent(2), images_.extent(1), 1},
        fingerprint_(digest_of(shape_.width, images_.values(), labels_.values()) | 1) {
    if (images_.extent(0) != labels_.extent(0)) {
      fail<ConfigError>("{} has {} images, but {} has {} labels", images, images_.extent(0), labels,
                        labels_.extent(0));
    }
    schema_ = {.images = Schema::Images::kRaw, .raw_shape = shape_, .fields = {{"label"}}};
  }

  std::int64_t size() const override { return labels_.extent(0); }
  std::uint64_t fingerprint() const override { return fingerprint_; }
  std::string name() const override { return images_.path(); }
  std::string path(std::int64_t sample) const override {
    return fmt::format("image {} of {}", sample, images_.path());
  }
  Record read_record(std::int64_t sample, LoadedRanges /*loaded*/) const override {
    Record record = labelled(labels_.values()[sample]);
    record.raw_image = {&images_.values()[sample * shape_.pixels()], shape_.width, 0, shape_};
    return record;
  }
  void describe(bool with_samples, proto::Description& description) const override {
    if (!with_samples) return;
    description.mutable_listing()->mutable_labels()->Assign(labels_.values().begin(),
                                                            labels_.values().end());
  }
  bool is_current() const override { return images_.is_current() && labels_.is_current(); }

 private:
  IdxFile images_;
  IdxFile labels_;
  Shape shape_;
  std::uint64_t fingerprint_;
};

std::shared_ptr<Dataset> open_idx(const proto::Dataset& spec, const Opening& /*how*/) {
  return std::make_shared<Idx>(spec.idx().images(), spec.idx().labels());
}

const Registration kIdx(proto::Dataset::kIdx, open_idx);

}  // namespace

}  // namespace stoker::dataset
