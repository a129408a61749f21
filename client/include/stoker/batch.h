#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/dtype.h"
#include "stoker/error.h"

namespace stoker {

/// A cudaStream_t. Null is CUDA's default stream.
using StreamHandle = void*;

/// Elements that are the holder's, to read or write, for as long as any copy of `data` lives.
struct Array {
  std::string name;
  DType dtype = DType::kUint8;
  std::vector<std::int64_t> shape;
  /// In elements. The array has no gaps.
  std::vector<std::int64_t> strides;
  std::shared_ptr<void> data;

  template <class Element>
  Element* as() const {
    return static_cast<Element*>(data.get());
  }

  std::size_t size_bytes() const {
    std::size_t bytes = element_bytes(dtype);
    for (const std::int64_t extent : shape) bytes *= extent;
    return bytes;
  }
};

struct Batch {
  /// Such as "image", then "label". docs/datasets.md names each dataset's.
  std::vector<Array> arrays;
  /// Each row's sample number.
  std::vector<std::int64_t> indices;
  /// False for padding, and for a row that stands in for a damaged sample.
  std::vector<bool> valid;
  /// The GPU that holds the arrays, or -1 for the host.
  int device = -1;
  /// Work queued on this stream sees the arrays complete, and may still be queued when the batch is
  /// dropped. Work on another stream must be ordered after this one, and this one after it.
  StreamHandle stream = nullptr;
  /// Each row's, if the dataset has them.
  std::vector<std::string> captions = {};

  const Array& operator[](std::string_view name) const {
    for (const Array& array : arrays) {
      if (array.name == name) return array;
    }
    throw ConfigError("the batch has no array named '" + std::string(name) + "'");
  }
};

}  // namespace stoker
