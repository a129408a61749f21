#include "server/dataset/idx.h"

#include <endian.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <vector>

#include "common/fail.h"
#include "proto/protocol.pb.h"
#include "server/dataset/digest.h"

namespace stoker {
namespace {

/// An array of unsigned bytes.
class IdxFile {
 public:
  IdxFile(const std::string& path, int rank, const char* role)
      : path_(path), stamp_(stamp_of(path)) {
    std::error_code error;
    if (!std::filesystem::is_regular_file(path, error)) {
      fail<ConfigError>("cannot read {}: {}", path, error ? error.message() : "it is not a file");
    }
    // zlib passes a file that is not compressed straight through.
    const Stream stream(gzopen(path.c_str(), "rbe"), gzclose);
    if (!stream) fail<ConfigError>("cannot read {}: {}", path, errno_text());
    read_header(stream, rank, role);
    read_values(stream);
  }

  const std::string& path() const { return path_; }
  int extent(int axis) const { return static_cast<int>(extents_[axis]); }
  Bytes values() const { return {values_.data(), values_.size() - kSlackBytes}; }
  bool is_current() const { return is_unchanged(path_, stamp_); }

 private:
  using Stream = std::unique_ptr<gzFile_s, int (*)(gzFile)>;

  std::size_t read(const Stream& stream, void* out, std::size_t size_bytes) const {
    const std::size_t got = gzfread(out, 1, size_bytes, stream.get());
    int code = Z_OK;
    const char* cause = gzerror(stream.get(), &code);
    if (code != Z_OK) fail<ConfigError>("cannot read an IDX file: {}", cause);
    return got;
  }

  void read_header(const Stream& stream, int rank, const char* role) {
    constexpr int kUnsignedByte = 8;
    std::array<std::uint8_t, 4> magic{};
    if (read(stream, magic.data(), 4) != 4 || magic[0] != 0 || magic[1] != 0) {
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
      if (read(stream, &extent, 4) != 4) fail<ConfigError>("{} ends within its header", path_);
      extent = be32toh(extent);
      if (extent == 0) fail<ConfigError>("{} is empty", path_);
    }
    if (extents_[0] > INT32_MAX || std::uint64_t{extents_[1]} * extents_[2] > kMaxPixels) {
      fail<ConfigError>("{} claims {} images of {} x {}, which is over the limit", path_,
                        extents_[0], extents_[1], extents_[2]);
    }
  }

  void read_values(const Stream& stream) {
    const std::size_t size_bytes = std::size_t{extents_[0]} * extents_[1] * extents_[2];
    // Memory grows with what is really there, whatever the header claims.
    constexpr std::size_t kFirstChunkBytes = std::size_t{64} << 20;
    while (values_.size() < size_bytes) {
      const std::size_t have = values_.size();
      const std::size_t chunk = std::min(size_bytes - have, std::max(have, kFirstChunkBytes));
      values_.reserve(have + chunk + kSlackBytes);
      values_.resize(have + chunk);
      if (const std::size_t got = read(stream, &values_[have], chunk); got < chunk) {
        fail<ConfigError>("{} is truncated: it has {} of its {} values", path_, have + got,
                          size_bytes);
      }
    }
    // Reading on also has gzip's checksum verified.
    if (char extra = 0; read(stream, &extra, 1) != 0) {
      fail<ConfigError>("{} has more than the {} values that its header names", path_, size_bytes);
    }
    values_.resize(size_bytes + kSlackBytes);
  }

  std::string path_;
  Stamp stamp_;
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
  Record read_record(std::int64_t sample) const override {
    Record record = labelled(labels_.values()[sample]);
    record.raw_image = packed_view(&images_.values()[sample * shape_.size_bytes()], shape_);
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

}  // namespace

std::shared_ptr<Dataset> open_idx(const std::string& images, const std::string& labels) {
  return std::make_shared<Idx>(images, labels);
}

}  // namespace stoker
