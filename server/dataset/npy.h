#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "server/storage/large_file.h"
#include "stoker/dtype.h"

namespace stoker::dataset {

/// How an array lies in a file.
struct StoredArray {
  DType dtype = DType::kUint8;
  bool is_big_endian = false;
  bool is_fortran_order = false;
  std::vector<std::int64_t> shape;
  std::int64_t offset_bytes = 0;

  /// Turns elements as they were read into the machine's.
  void fix_byte_order(std::uint8_t* elements, std::size_t size_bytes) const;
};

/// Of its size and both its ends, which tells most files apart without reading them.
std::uint64_t digest_of_ends(const storage::LargeFile& file);

bool is_npy(const storage::LargeFile& file);
/// Of NumPy's format, versions 1 to 3, checked against the file's size. Throws SampleError with the
/// cause but no path.
StoredArray read_npy_header(const storage::LargeFile& file);

}  // namespace stoker::dataset
