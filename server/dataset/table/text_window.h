#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "server/dataset/progress.h"
#include "server/image/buffer.h"

namespace stoker::dataset {

/// The part of a text file that is about to be read. A list may be far larger than what is kept of
/// it.
class TextWindow {
 public:
  static constexpr std::size_t kMaxRowBytes = 8 << 20;
  /// Fills the span from that offset on.
  using Read = std::function<void(std::int64_t, std::span<char>)>;

  /// Calls throw what `read` throws, and ConfigError if the file is no text.
  TextWindow(std::int64_t size_bytes, Read read, Progress& progress);

  /// Over kMaxRowBytes, unless it reaches the file's end. It holds until the next call.
  std::string_view ahead();
  void skip(std::size_t bytes) { ahead_.remove_prefix(bytes); }
  /// Throws ConfigError for a row of that length, which may have been cut off.
  static void check_row(std::size_t size_bytes);

 private:
  std::int64_t size_bytes_;
  Read read_;
  Progress& progress_;
  std::int64_t read_bytes_ = 0;
  Buffer buffer_;
  std::span<char> room_;
  std::string_view ahead_;
};

}  // namespace stoker::dataset
