#pragma once

#include <exception>
#include <mutex>
#include <span>

#include "server/storage/source.h"

namespace stoker::storage {

/// One request for several neighbouring ranges of a remote file. Whoever comes first makes it, and
/// the others wait for that. Thread-safe.
class MergedRead {
 public:
  /// Gives those of the sources a MergedRead that lie close together in one file.
  static void merge(std::span<Source*> sources);

  MergedRead(std::shared_ptr<const LargeFile> file, Range range)
      : file_(std::move(file)), range_(range) {}

  /// They last as long as this. Throws what LargeFile::read() does.
  Bytes bytes_of(Range part);

 private:
  const std::shared_ptr<const LargeFile> file_;
  const Range range_;
  std::mutex mutex_;
  /// These two are guarded by mutex_, until one of them is set.
  Buffer content_;
  std::exception_ptr error_;
};

}  // namespace stoker::storage
