#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "common/descriptor.h"
#include "server/dataset/file.h"

namespace stoker {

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
  std::int64_t size_bytes() const { return identity_[0]; }
  Stamp stamp() const { return stamp_; }
  bool is_current() const { return is_unchanged(path_, stamp_); }
  /// Of its size and both its ends, which tells most files apart without reading them.
  std::uint64_t digest() const;

  void read(std::int64_t offset_bytes, std::size_t size_bytes, void* out) const;
  /// Stops at the file's end.
  std::string read(std::int64_t offset_bytes, std::size_t size_bytes) const;
  /// For scattered reads. Truncation would make those crash, so check before and after.
  std::shared_ptr<const std::uint8_t> map() const;
  void check_unchanged() const;

 private:
  using Identity = std::array<std::int64_t, 4>;

  Descriptor open_unless_kept() const;
  void check_unchanged(int fd) const;

  std::string path_;
  Descriptor kept_;
  Identity identity_{};
  Stamp stamp_ = kNoStamp;
};

}  // namespace stoker
