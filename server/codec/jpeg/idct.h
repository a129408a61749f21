#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "server/codec/jpeg/tile.h"

namespace stoker::codec::jpeg {

/// One component's quantizers, ready for vectors.
struct alignas(16) Scaling {
  Scaling() = default;
  explicit Scaling(const Quantizers& quantizers);

  std::array<std::int16_t, 64> factors{};
  /// Above these magnitudes, libjpeg-turbo's 16-bit arithmetic would overflow.
  std::array<std::uint16_t, 64> limits{};
};

/// Where the samples of one of an MCU's blocks go. They are from -128 to 127.
struct BlockTarget {
  const Scaling* scaling = nullptr;
  /// For the window's first MCU.
  std::int16_t* samples = nullptr;
  std::ptrdiff_t stride = 0;
  /// From one MCU to the next: 8 or 16.
  std::ptrdiff_t step = 0;
};

/// False if no real image has such coefficients, and libjpeg-turbo's result may differ. Only the
/// targets' scalings count.
bool is_in_range(const Tile& tile, std::span<const BlockTarget> targets);

/// libjpeg's accurate integer transform, of a whole tile whose first MCU is the window's `first`.
/// If it `checks`, it tells what is_in_range() would.
bool transform_tile(const Tile& tile, std::span<const BlockTarget> targets, int first, bool checks);

}  // namespace stoker::codec::jpeg
