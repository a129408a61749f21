#pragma once

#include <cstdint>
#include <string>

#include "server/codec/buffer.h"
#include "server/codec/image.h"

struct stat;

namespace stoker {

/// Stands for one version of a file or folder: its inode, size and times.
using Stamp = std::uint64_t;
/// For what is missing, or so fresh that it could change again within its file system's tick.
inline constexpr Stamp kNoStamp = 0;

Stamp stamp_of(const struct stat& status);
Stamp stamp_of(const std::string& path);
/// None where a folder's times say nothing of its entries.
Stamp stamp_of_folder(int fd);
Stamp stamp_of_folder(const std::string& path);
inline bool is_unchanged(const std::string& path, Stamp stamp) {
  return stamp != kNoStamp && stamp_of(path) == stamp;
}

/// Negative for what is not a regular file.
std::int64_t size_of(const std::string& path);

inline constexpr std::size_t kMaxFileBytes = std::size_t{1} << 30;
/// Throws SampleError for what is too large to be read whole.
void check_file_limit(std::size_t size_bytes);

struct FileContent {
  Buffer buffer;
  std::size_t size_bytes = 0;
  Stamp stamp = kNoStamp;

  Bytes bytes() const { return {buffer.data(), size_bytes}; }
};

/// Throws SampleError with the cause but no path, or ServiceError if the file is not to blame.
FileContent read_file(const std::string& path);

}  // namespace stoker
