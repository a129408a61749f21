#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "server/storage/large_file.h"

namespace stoker::dataset {

struct TarMember {
  std::string name;
  std::int64_t offset_bytes = 0;
  std::int64_t size_bytes = 0;
};

/// The regular files and hard links, in their order. Throws SampleError with the cause but no path.
std::vector<TarMember> list_tar(const storage::LargeFile& file);

}  // namespace stoker::dataset
