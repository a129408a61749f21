#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "server/storage/storage.h"

namespace stoker::storage {

/// A file of many samples, as it was when it was opened. It stays open while descriptors are
/// plentiful, and is otherwise opened for each read. Thread-safe. Calls throw SampleError with the
/// cause but no path, also once the file has changed.
class LargeFile {
 public:
  explicit LargeFile(std::string path);
  LargeFile(const LargeFile&) = delete;
  LargeFile& operator=(const LargeFile&) = delete;
  ~LargeFile();

  const std::string& path() const { return path_; }
  /// When it was opened.
  const Status& status() const { return status_; }
  std::int64_t size_bytes() const { return status_.identity.size_bytes; }
  bool is_remote() const { return is_remote_; }
  /// For a file whose samples are read in any order.
  void require_ranges() const;
  bool is_current() const { return is_unchanged(path_, status_.version); }
  /// Of what read() gives. A file that was too fresh to have one gets it later.
  Version version() const;

  void read(std::int64_t offset_bytes, std::size_t size_bytes, void* out) const;
  /// Stops at the file's end.
  std::string read(std::int64_t offset_bytes, std::size_t size_bytes) const;

  /// For scattered reads. Truncation would make those crash, so check before and after.
  std::shared_ptr<const std::uint8_t> map() const;
  void check_unchanged() const;

 private:
  template <class Action>
  auto with_file(const Action& action) const;
  Status checked_status(const File& file) const;

  std::string path_;
  bool is_remote_;
  std::unique_ptr<File> kept_;
  Status status_;
  mutable std::atomic<Version> version_;
};

}  // namespace stoker::storage
