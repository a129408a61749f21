#pragma once

// Each symbol of a bit stream has to wait for the one before it, which leaves most of a core idle.
// So one core decodes several stretches of the stream in turns.

#include <cstdint>

#include "server/codec/jpeg/automaton.h"

namespace stoker::codec::jpeg {

inline constexpr int kLanes = 4;

struct Lane {
  std::uint32_t bit = 0;
  std::uint32_t state = 0;
  /// The MCU's first column in a tile.
  std::int16_t* out = nullptr;
  /// The last symbol's, until it is stored.
  std::int16_t value = 0;
  /// For the owner, to tell its lanes apart.
  int job = 0;
};

/// Runs from one to kLanes lanes until one has stopped, at an MCU's end or at invalid bits, and
/// returns that one. It needs a new state before it runs again, and a bit within the stream.
Lane& run_lanes(const Automaton& automaton, const Bitstream& stream, std::span<Lane> lanes);

inline bool has_failed(const Automaton& automaton, const Lane& lane) {
  return automaton.states()[lane.state].origin != 0;
}

}  // namespace stoker::codec::jpeg
