#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "server/image/image.h"
#include "server/storage/source.h"
#include "stoker/dtype.h"

namespace google::protobuf {
class MessageLite;
}

namespace stoker::proto {
class Description;
class MaskValues;
class ShardScan;
}  // namespace stoker::proto

namespace stoker::dataset {

/// An array that each sample has, and that passes to the batch unchanged.
struct Field {
  std::string name;
  DType dtype = DType::kInt64;
  std::vector<std::int64_t> shape = {};

  std::size_t size_bytes() const {
    std::size_t bytes = element_bytes(dtype);
    for (const std::int64_t extent : shape) bytes *= extent;
    return bytes;
  }
  bool operator==(const Field&) const = default;
};

/// What all the samples of a dataset have in common.
struct Schema {
  enum class Images : std::uint8_t { kNone, kFiles, kRaw };

  Images images = Images::kNone;
  /// Of raw images. The width is 0 if their sizes differ.
  Shape raw_shape = {};
  std::vector<Field> fields = {};
  bool has_masks = false;
  bool has_captions = false;
  /// It reads from large files, as those were when it was opened.
  bool pins_files = false;
  /// Some of its files are behind URLs.
  bool is_remote = false;
  /// The most ranges that a record is made from.
  int record_ranges = 0;

  bool has_files() const { return images == Images::kFiles; }
  bool reads_storage() const { return has_files() || pins_files; }
  bool operator==(const Schema&) const = default;
};

/// All of a sample but its image file and its mask.
struct Record {
  /// The fields' values, end to end.
  std::string fields;
  std::string caption;
  ImageView raw_image;
  /// Holds the raw image, unless the dataset does.
  std::shared_ptr<const Buffer> keeper;

  std::size_t size_bytes() const { return fields.size() + raw_image.shape.size_bytes(); }
};

/// The bytes of a record's ranges. Those that are null or missing have yet to be read.
using LoadedRanges = std::span<const Bytes>;

/// Maps the numbers of a fixed list of samples to their sources and labels.
/// Immutable, so any thread may use it. Reads throw SampleError with the
/// cause but no path.
class Dataset {
 public:
  virtual ~Dataset() = default;

  const Schema& schema() const { return schema_; }
  virtual std::int64_t size() const = 0;
  /// Stays the same when the dataset moves, and changes when sample numbers change their meaning.
  /// Never 0.
  virtual std::uint64_t fingerprint() const = 0;
  virtual std::string name() const = 0;
  /// The sample's file, or for one without, how to name it to the user.
  virtual std::string path(std::int64_t sample) const = 0;
  virtual Record read_record(std::int64_t sample, LoadedRanges loaded) const = 0;
  /// For those who would cache or borrow it. It has no file if the sample has no such range.
  virtual storage::Source record_range(std::int64_t /*sample*/, int /*range*/) const { return {}; }

  /// Where the schema has image files, and masks.
  virtual storage::Source image(std::int64_t sample) const { return {path(sample)}; }
  virtual storage::Source mask(std::int64_t /*sample*/) const { return {}; }
  virtual const proto::MaskValues& mask_values(std::int64_t sample) const;
  /// Which of so many joined datasets the sample comes from.
  virtual int parts() const { return 1; }
  virtual int part(std::int64_t /*sample*/) const { return 0; }
  /// Fills in the listing and the warnings.
  virtual void describe(bool /*with_samples*/, proto::Description& /*description*/) const {}
  /// For a snapshot: all that makes up a listing of files, in parts.
  using WritePart = std::function<void(const google::protobuf::MessageLite&)>;
  virtual void write_listing(const WritePart& /*write*/) const {}
  /// Of tar files.
  virtual void copy_shard_scans(
      const std::function<void(const proto::ShardScan&)>& /*copy*/) const {}
  /// Whether its files' versions show that opening it again would give the same.
  virtual bool is_current() const { return false; }

 protected:
  Schema schema_;
};

/// Null if it has yet to be read.
inline const std::uint8_t* loaded_range(LoadedRanges loaded, std::size_t range) {
  return range < loaded.size() ? loaded[range].data() : nullptr;
}

/// The record of a sample whose one field is this label.
inline Record labelled(std::int64_t label) {
  return {.fields = {reinterpret_cast<const char*>(&label), sizeof label}};
}

}  // namespace stoker::dataset
