#pragma once

// DLPack's binary interface, version 1.0. Debian's header predates the versioned tensor.

#include <cstdint>

namespace stoker::dlpack {

enum DeviceType : std::int32_t { kCpu = 1, kCuda = 2 };
enum TypeCode : std::uint8_t {
  kInt = 0,
  kUnsigned = 1,
  kFloat = 2,
  kBfloat = 4,
  kComplex = 5,
  kBool = 6
};

struct Tensor {
  void* data = nullptr;
  DeviceType device_type = kCpu;
  std::int32_t device_id = 0;
  std::int32_t dimensions = 0;
  TypeCode code = kInt;
  std::uint8_t bits = 0;
  std::uint16_t lanes = 1;
  std::int64_t* shape = nullptr;
  std::int64_t* strides = nullptr;
  std::uint64_t byte_offset = 0;
};

struct Legacy {
  static constexpr const char* kCapsuleName = "dltensor";

  Tensor tensor;
  void* context = nullptr;
  void (*deleter)(Legacy*) = nullptr;
};

struct Versioned {
  static constexpr const char* kCapsuleName = "dltensor_versioned";

  std::uint32_t major = 1;
  std::uint32_t minor = 0;
  void* context = nullptr;
  void (*deleter)(Versioned*) = nullptr;
  std::uint64_t flags = 0;
  Tensor tensor;
};

}  // namespace stoker::dlpack
