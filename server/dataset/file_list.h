#pragma once

#include <string>
#include <vector>

#include "proto/dataset.pb.h"
#include "server/dataset/dataset.h"

namespace stoker::dataset {

/// Image files that a Listing names.
class FileList : public Dataset {
 public:
  /// Throws ConfigError. `source` is the version of the file `name`, if the listing is read from
  /// it.
  FileList(std::string name, proto::Listing listing, storage::Version source = storage::kNoVersion,
           std::vector<std::string> warnings = {});

  std::int64_t size() const override { return std::ssize(paths_); }
  std::uint64_t fingerprint() const override { return fingerprint_; }
  std::string name() const override { return name_; }
  std::string path(std::int64_t sample) const override;
  Record read_record(std::int64_t sample) const override;
  void describe(bool with_samples, proto::Description& description) const override;
  void write_listing(const WritePart& write) const override { write(listing_); }
  bool is_current() const override { return storage::is_unchanged(name_, source_); }

 private:
  std::string name_;
  proto::Listing listing_;
  storage::Version source_;
  std::vector<std::string> warnings_;
  /// They point into the listing.
  std::vector<const char*> paths_;
  std::uint64_t fingerprint_;
};

}  // namespace stoker::dataset
