#include "server/codec/jpeg/lanes.h"

#include <algorithm>

#ifdef __x86_64__
#include "server/codec/jpeg/lanes_x86.h"
#endif

// There are no vectors here, but a target with AVX2 also has BMI2.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/codec/jpeg/lanes.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::codec::jpeg::HWY_NAMESPACE {
namespace {

using Entry = Automaton::Entry;

HWY_INLINE Entry look_up(const Automaton& automaton, std::uint32_t table, std::uint64_t window) {
  const Entry first = automaton.tables().entries[table + (window >> (64 - Automaton::kLookupBits))];
  return first.bits != 0 ? first : automaton.second_entry(first, window);
}

/// Both tell whether the lane goes on.
HWY_INLINE bool take_step(const Automaton& automaton, const std::uint8_t* stream,
                          DecodeLane& lane) {
  const Automaton::DecodeStates& states = automaton.tables().decode;
  if (lane.state == Automaton::DecodeStates::kDone) return false;
  const std::uint64_t window = window_at(stream, lane.bit);
  const Entry entry = look_up(automaton, states.table[lane.state], window);
  lane.has_failed = entry.bits == 0;
  if (lane.has_failed) return false;
  lane.bit += entry.bits;
  lane.state = states.next[lane.state + entry.advance];
  lane.origin[states.place[lane.state]] = value_of(entry, window);
  return true;
}

HWY_INLINE bool take_step(const Automaton& automaton, const std::uint8_t* stream, SkimLane& lane) {
  const Automaton::SkimStates& states = automaton.tables().skim;
  if (lane.bit > lane.last_bit) return false;
  *lane.out = lane.bit;
  lane.out += states.step_bytes[lane.state] / sizeof *lane.out;
  const Entry entry = look_up(automaton, states.table[lane.state], window_at(stream, lane.bit));
  lane.has_failed = entry.bits == 0;
  lane.bit += entry.bits;
  lane.state = states.origin[lane.state] + entry.advance;
  return !lane.has_failed;
}

}  // namespace

#if defined(__x86_64__) && HWY_TARGET <= HWY_AVX2

DecodeLane* decode(const Automaton& automaton, const std::uint8_t* stream,
                   std::span<DecodeLane> lanes) {
  static constexpr std::array kByCount{x86::decode<1>, x86::decode<2>, x86::decode<3>,
                                       x86::decode<4>};
  while (true) {
    DecodeLane& lane = lanes[kByCount[lanes.size() - 1](&automaton.tables(), stream, lanes.data())];
    if (!take_step(automaton, stream, lane)) return &lane;
  }
}

SkimLane* skim(const Automaton& automaton, const std::uint8_t* stream, std::span<SkimLane> lanes) {
  static constexpr std::array kByCount{x86::skim<1>, x86::skim<2>, x86::skim<3>};
  while (true) {
    std::uint32_t least_bits = UINT32_MAX;
    for (SkimLane& lane : lanes) {
      if (lane.bit > lane.last_bit) return &lane;
      least_bits = std::min(least_bits, lane.last_bit - lane.bit);
    }
    const int stopped = kByCount[lanes.size() - 1](&automaton.tables(), stream, lanes.data(),
                                                   1 + least_bits / (3 * Automaton::kMaxStepBits));
    if (stopped >= 0 && !take_step(automaton, stream, lanes[stopped])) return &lanes[stopped];
  }
}

#else

/// Step by step, since a CPU looks only so far ahead for independent work.
template <class Lane>
HWY_INLINE Lane* take_turns(const Automaton& automaton, const std::uint8_t* stream,
                            std::span<Lane> lanes) {
  while (true) {
    for (Lane& lane : lanes) {
      if (!take_step(automaton, stream, lane)) return &lane;
    }
  }
}

DecodeLane* decode(const Automaton& automaton, const std::uint8_t* stream,
                   std::span<DecodeLane> lanes) {
  return take_turns(automaton, stream, lanes);
}

SkimLane* skim(const Automaton& automaton, const std::uint8_t* stream, std::span<SkimLane> lanes) {
  return take_turns(automaton, stream, lanes);
}

#endif

}  // namespace stoker::codec::jpeg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::codec::jpeg {

HWY_EXPORT(decode);
HWY_EXPORT(skim);

DecodeLane& decode_lanes(const Automaton& automaton, const Bitstream& stream,
                         std::span<DecodeLane> lanes) {
  return *HWY_DYNAMIC_DISPATCH(decode)(automaton, stream.data(), lanes);
}

SkimLane& skim_lanes(const Automaton& automaton, const Bitstream& stream,
                     std::span<SkimLane> lanes) {
  return *HWY_DYNAMIC_DISPATCH(skim)(automaton, stream.data(), lanes);
}

}  // namespace stoker::codec::jpeg
#endif
