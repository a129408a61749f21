#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "server/codec/jpeg/automaton.h"

namespace stoker::codec::jpeg {

/// One component's quantizers, ready for vectors.
struct alignas(16) Scaling {
  Scaling() = default;
  explicit Scaling(const Component& component);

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

/// libjpeg's accurate integer transform, of a whole tile whose first MCU is the window's `first`.
/// Leaves the tile zero. False if no real image has such coefficients, and the result may differ.
bool transform_tile(Tile& tile, std::span<const BlockTarget> targets, int first);

}  // namespace stoker::codec::jpeg
