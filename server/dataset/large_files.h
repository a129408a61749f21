#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/storage/large_file.h"

namespace stoker::dataset {

/// The shards or token files of a dataset, open.
class LargeFiles {
 public:
  /// The client has expanded the patterns, but for wildcards in s3:// URLs. Throws ConfigError.
  explicit LargeFiles(std::vector<std::string> patterns);

  std::size_t size() const { return files_.size(); }
  const std::shared_ptr<const storage::LargeFile>& operator[](std::size_t i) const {
    return files_[i];
  }
  /// Any of them.
  bool is_remote() const { return is_remote_; }
  /// How many to ask about at once.
  std::size_t threads() const;
  /// Whether the patterns would give these versions again.
  bool is_current() const;

 private:
  std::vector<std::string> patterns_;
  bool is_remote_;
  std::vector<std::shared_ptr<const storage::LargeFile>> files_;
};

}  // namespace stoker::dataset
