#include "server/codec/jpeg/lanes.h"

#include <endian.h>

#include <cstring>

// There are no vectors here, but the newer targets bring shifts that take fewer operations.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/codec/jpeg/lanes.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::codec::jpeg::HWY_NAMESPACE {
namespace {

#include "server/image/vector_ops-inl.h"

using Entry = Automaton::Entry;
using State = Automaton::State;

HWY_INLINE std::uint64_t load_window(const std::uint8_t* data, std::uint32_t bit) {
  std::uint64_t window = 0;
  std::memcpy(&window, data + bit / 8, sizeof window);
  return be64toh(window) << bit % 8;
}

/// A value is stored a turn late, when its place has long been known, so no load waits to learn it.
HWY_INLINE void store_last_value(const State* states, const Lane& lane) {
  lane.out[states[lane.state].place] = lane.value;
}

/// Tells whether the lane goes on.
HWY_INLINE bool take_symbol(const State* states, const Entry* entries, std::uint64_t& window,
                            Lane& lane) {
  const State state = states[lane.state];
  if (HWY_UNLIKELY(state.table == State::kStop)) return false;
  store_last_value(states, lane);
  const Entry* entry = &entries[state.table + (window >> (64 - Automaton::kLookupBits))];
  if (HWY_UNLIKELY(entry->bits == 0)) {
    constexpr int kBits = Automaton::kSecondLookupBits;
    entry = &entries[(std::size_t{entry->bias} << kBits) +
                     (window << Automaton::kLookupBits >> (64 - kBits))];
  }
  const std::uint32_t bits = entry->bits;
  lane.state = state.origin + entry->advance;
  lane.bit += bits;
  lane.value = static_cast<std::int16_t>((window >> (-bits & 63)) + entry->bias);
  window <<= bits;
  // The compiler would try to hold all lanes in registers, and spill them less tidily.
  asm volatile("" ::: "memory");
  return true;
}

/// Lanes take turns symbol by symbol, since a CPU looks only so far ahead for independent work.
template <int kCount>
HWY_NOINLINE Lane& run_some(const Automaton& automaton, const std::uint8_t* data, Lane* lanes) {
  const State* states = automaton.states();
  const Entry* entries = automaton.entries();
  while (true) {
    std::uint64_t windows[kCount];
    STOKER_UNROLL
    for (int turn = 0; turn < 2 * kCount; ++turn) {
      Lane& lane = lanes[turn % kCount];
      if (turn < kCount) windows[turn] = load_window(data, lane.bit);
      if (HWY_UNLIKELY(!take_symbol(states, entries, windows[turn % kCount], lane))) {
        store_last_value(states, lane);
        return lane;
      }
    }
  }
}

template <int kMost>
HWY_INLINE Lane& run_up_to(const Automaton& automaton, const std::uint8_t* data,
                           std::span<Lane> lanes) {
  if constexpr (kMost > 1) {
    if (lanes.size() < kMost) return run_up_to<kMost - 1>(automaton, data, lanes);
  }
  return run_some<kMost>(automaton, data, lanes.data());
}

}  // namespace

Lane* run(const Automaton& automaton, const std::uint8_t* data, std::span<Lane> lanes) {
  return &run_up_to<kLanes>(automaton, data, lanes);
}

}  // namespace stoker::codec::jpeg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::codec::jpeg {

HWY_EXPORT(run);

Lane& run_lanes(const Automaton& automaton, const Bitstream& stream, std::span<Lane> lanes) {
  return *HWY_DYNAMIC_DISPATCH(run)(automaton, stream.data(), lanes);
}

}  // namespace stoker::codec::jpeg
#endif
