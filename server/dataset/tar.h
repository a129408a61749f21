#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace stoker::dataset {

struct TarMember {
  std::string name;
  std::int64_t offset_bytes = 0;
  std::int64_t size_bytes = 0;
};

struct TarFile {
  std::int64_t size_bytes = 0;
  /// Stops at the file's end. The offsets of calls ascend.
  std::function<std::string(std::int64_t offset_bytes, std::size_t size_bytes)> read;
  /// If set, it hears of each member that has a content of its own, before the next is looked for.
  std::function<void(const TarMember&)> on_member = nullptr;
};

/// The regular files and hard links, in their order. Throws SampleError with the cause but no path,
/// and what the file's functions throw.
std::vector<TarMember> list_tar(const TarFile& file);

}  // namespace stoker::dataset
