#pragma once

// Each symbol of a bit stream has to wait for the one before it, which leaves most of a core idle.
// So one core decodes several stretches of the stream in turns.

#include <endian.h>

#include <cstdint>
#include <cstring>

#include "server/codec/jpeg/automaton.h"

namespace stoker::codec::jpeg {

/// As many as fit the registers.
inline constexpr int kDecodeLanes = 4;
inline constexpr int kSkimLanes = 3;

/// Goes to the end of a tile, which must be zero, and leaves DC differences in it.
struct DecodeLane {
  std::uint32_t bit = 0;
  std::uint32_t state = 0;
  /// What places count from. It lies before the tile for a run that ends before the tile does.
  std::int16_t* origin = nullptr;
  /// It has stopped at invalid bits.
  bool has_failed = false;
  /// For the owner, to tell its lanes apart.
  int job = 0;
};

/// Notes the bits at which blocks start.
struct SkimLane {
  std::uint32_t bit = 0;
  std::uint32_t state = 0;
  std::uint32_t* out = nullptr;
  /// It stops a few steps after it has passed this.
  std::uint32_t last_bit = 0;
  bool has_failed = false;
  int job = 0;
};

/// These run their lanes until one has stopped, and return that one. Each lane must start within
/// the stream.
DecodeLane& decode_lanes(const Automaton& automaton, const Bitstream& stream,
                         std::span<DecodeLane> lanes);
SkimLane& skim_lanes(const Automaton& automaton, const Bitstream& stream,
                     std::span<SkimLane> lanes);

/// Has at least 57 of the stream's bits, from that one on, at its top.
inline std::uint64_t window_at(const std::uint8_t* stream, std::uint32_t bit) {
  std::uint64_t window = 0;
  std::memcpy(&window, stream + bit / 8, sizeof window);
  return be64toh(window) << bit % 8;
}

inline std::int16_t value_of(const Automaton::Entry& entry, std::uint64_t window) {
  return static_cast<std::int16_t>((window >> (-entry.bits & 63)) + entry.bias);
}

}  // namespace stoker::codec::jpeg
