#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "common/descriptor.h"

namespace stoker::proto {
class DiskCacheStatus;
}

namespace stoker::cache {

struct DiskOptions {
  /// Empty for no disk cache.
  std::filesystem::path folder;
  /// For all the daemons that use the folder. Default: half of what is free.
  std::optional<std::size_t> size_bytes;
};

/// This user's own folder within the one that the options name, which others may use too.
class DiskFolder {
 public:
  /// Creates it if need be. Throws ServiceError if that fails, or if others could get at it.
  explicit DiskFolder(const DiskOptions& options);

  static std::filesystem::path path_for(const DiskOptions& options);

  int fd() const { return folder_.get(); }
  bool is_removed() const;
  std::int64_t capacity_bytes() const { return capacity_bytes_; }
  /// What the file system can give, and still leave others some.
  std::int64_t spare_bytes() const;

  struct Contents {
    /// The oldest is first.
    std::set<std::string> segments;
    std::int64_t size_bytes = 0;
  };
  /// None, with errno set, if it cannot be listed, as for lack of descriptors.
  std::optional<Contents> contents() const;

  /// Whoever holds this may add, grow and remove segments. None if another daemon is slow to let
  /// go.
  [[nodiscard]] Descriptor lock() const;

  void report(proto::DiskCacheStatus& status) const;

 private:
  std::filesystem::path path_;
  Descriptor folder_;
  std::int64_t capacity_bytes_ = 0;
};

}  // namespace stoker::cache
