#pragma once

#include <deque>
#include <future>
#include <string>

#include "server/storage/large_file.h"

namespace stoker::dataset {

/// Reads a remote file from start to end, with several requests in flight. All readers together
/// hold a bounded amount of memory. Calls throw as the file's do.
class SequentialReader {
 public:
  /// Blocks while many others are at work.
  explicit SequentialReader(const storage::LargeFile& file);
  SequentialReader(const SequentialReader&) = delete;
  SequentialReader& operator=(const SequentialReader&) = delete;
  ~SequentialReader();

  /// Stops at the file's end. What lies well before an earlier call's offset takes a request.
  std::string read(std::int64_t offset_bytes, std::size_t size_bytes);

 private:
  const std::string& chunk_at(std::int64_t number);

  const storage::LargeFile& file_;
  /// The number of the first of the chunks.
  std::int64_t first_ = 0;
  std::deque<std::shared_future<std::string>> chunks_;
};

}  // namespace stoker::dataset
