#pragma once

#include <cstddef>
#include <cstdint>

namespace stoker {

/// The numbers are those of the wire protocol.
enum class DType : std::uint8_t {
  kUint8,
  kInt64,
  kFloat32,
  kFloat16,
  kBfloat16,
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kUint16,
  kUint32,
  kUint64,
  kFloat64,
  kComplex64,
  kComplex128,
};

constexpr std::size_t element_bytes(DType dtype) {
  constexpr std::size_t kBytes[] = {1, 8, 4, 2, 2, 1, 1, 2, 4, 2, 4, 8, 8, 8, 16};
  return kBytes[static_cast<std::size_t>(dtype)];
}

/// As NumPy and torch call it.
constexpr const char* dtype_name(DType dtype) {
  constexpr const char* kNames[] = {"uint8",  "int64",  "float32", "float16",   "bfloat16",
                                    "bool",   "int8",   "int16",   "int32",     "uint16",
                                    "uint32", "uint64", "float64", "complex64", "complex128"};
  return kNames[static_cast<std::size_t>(dtype)];
}

}  // namespace stoker
