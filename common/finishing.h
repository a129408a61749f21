#pragma once

// The arithmetic of the finishing step, shared by the daemon and the GPU kernel. It is
// torchvision's, operation for operation, so results agree with it and each other bit for bit.
// CUDA sources include this, so it stays C++17.

#include <cstdint>
#include <cstring>

#include "stoker/dtype.h"

#ifdef __CUDACC__
#define STOKER_HOST_DEVICE __host__ __device__
#else
#define STOKER_HOST_DEVICE
#endif

namespace stoker {

namespace proto {
class Finish;
}

inline constexpr int kMaxChannels = 3;

struct Finishing {
  DType dtype = DType::kUint8;
  bool channels_last = false;
  bool normalize = false;
  float mean[kMaxChannels] = {0, 0, 0};
  float std[kMaxChannels] = {1, 1, 1};
};

/// Throws ConfigError if the step does not suit images with this many channels.
Finishing make_finishing(const proto::Finish& finish, int channels);

STOKER_HOST_DEVICE inline float finish_level(const Finishing& finishing, int channel, int level) {
  return (static_cast<float>(level) / 255.0F - finishing.mean[channel]) / finishing.std[channel];
}

STOKER_HOST_DEVICE inline std::uint32_t float_bits(float value) {
  std::uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

/// Shifts right, rounding to nearest and ties to even.
STOKER_HOST_DEVICE inline std::uint32_t round_off(std::uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

/// For values that are not NaN, which make_finishing() rules out.
STOKER_HOST_DEVICE inline std::uint16_t to_bfloat16(float value) {
  return static_cast<std::uint16_t>(round_off(float_bits(value), 16));
}

inline constexpr std::uint32_t kHalfExponentShift = (127 - 15) << 23;
inline constexpr std::uint32_t kHalfSmallestNormal = (127 - 14) << 23;
inline constexpr std::uint32_t kHalfInfinity = 0x7c00;

STOKER_HOST_DEVICE inline std::uint16_t to_float16(float value) {
  const std::uint32_t sign = float_bits(value) >> 16 & 0x8000;
  const std::uint32_t magnitude = float_bits(value) & 0x7fffffff;
  // Floats near 0.5 are spaced as subnormal halves are, so the addition does the rounding.
  const std::uint32_t half =
      magnitude < kHalfSmallestNormal
          ? float_bits((sign != 0 ? -value : value) + 0.5F) - float_bits(0.5F)
          : round_off(magnitude - kHalfExponentShift, 13);
  return static_cast<std::uint16_t>(sign | (half < kHalfInfinity ? half : kHalfInfinity));
}

/// A value in a floating dtype, in the low bits.
STOKER_HOST_DEVICE inline std::uint32_t value_bits(DType dtype, float value) {
  if (dtype == DType::kFloat16) return to_float16(value);
  return dtype == DType::kBfloat16 ? to_bfloat16(value) : float_bits(value);
}

/// The finished element for one 8-bit level, in the low bits.
STOKER_HOST_DEVICE inline std::uint32_t finished_bits(const Finishing& finishing, int channel,
                                                      int level) {
  if (finishing.dtype == DType::kUint8) return level;
  return value_bits(finishing.dtype, finish_level(finishing, channel, level));
}

}  // namespace stoker
