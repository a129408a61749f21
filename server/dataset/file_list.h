#pragma once

#include <string>
#include <vector>

#include "common/listing.h"
#include "proto/dataset.pb.h"
#include "server/dataset/dataset.h"

namespace stoker::dataset {

/// What was learnt in making a listing.
struct ListingNotes {
  /// Of the file that it was read from, if any.
  storage::Version source = storage::kNoVersion;
  std::vector<std::string> warnings = {};
  proto::TableReading reading = {};
};

/// Image files that a Listing names, with their labels, captions and masks.
class FileList final : public Dataset {
 public:
  /// Throws ConfigError. `name` is the path of the notes' source, if they have one.
  FileList(std::string name, proto::Listing listing, proto::MaskValues mask_values = {},
           ListingNotes notes = {});
  FileList(const FileList&) = delete;
  FileList& operator=(const FileList&) = delete;
  ~FileList() override = default;

  std::int64_t size() const override { return samples_.size(); }
  std::uint64_t fingerprint() const override { return fingerprint_; }
  std::string name() const override { return name_; }
  std::string path(std::int64_t sample) const override { return samples_.path(sample); }
  Record read_record(std::int64_t sample, LoadedRanges loaded) const override;
  storage::Source mask(std::int64_t sample) const override { return {samples_.mask_path(sample)}; }
  const proto::MaskValues& mask_values(std::int64_t /*sample*/) const override {
    return mask_values_;
  }
  void describe(bool with_samples, proto::Description& description) const override;
  void write_listing(const WritePart& write) const override;
  bool is_current() const override { return storage::is_unchanged(name_, notes_.source); }

 private:
  std::string name_;
  proto::Listing listing_;
  ListedSamples samples_;
  proto::MaskValues mask_values_;
  ListingNotes notes_;
  std::uint64_t fingerprint_;
};

}  // namespace stoker::dataset
