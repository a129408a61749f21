#pragma once

// Huffman decoding as a state machine with no branch but at an MCU's end. A state is a place in an
// MCU. It names the lookup table for the next symbol, whose entry says how far to move on, and the
// state there says where the value goes. Ends of blocks and changes of table are ordinary moves.

#include <array>
#include <cstdint>
#include <vector>

#include "server/codec/jpeg/frame.h"

namespace stoker::codec::jpeg {

/// Coefficients of a few neighbouring MCUs, as [block of the MCU][row][MCU][column]. So one vector
/// holds the same row of several blocks, which share their quantizers.
struct alignas(64) Tile {
  static constexpr int kMcus = 4;
  static constexpr std::ptrdiff_t kRow = std::ptrdiff_t{8} * kMcus;
  static constexpr std::ptrdiff_t kBlock = 8 * kRow;
  /// Takes values that nobody wants.
  static constexpr std::ptrdiff_t kBin = kMaxBlocks * kBlock;

  std::array<std::int16_t, kBin + kRow> values;
};

class Automaton {
 public:
  static constexpr int kLookupBits = 11;
  /// Makes 17, for the longest code and the sign after it.
  static constexpr int kSecondLookupBits = 17 - kLookupBits;

  struct Entry {
    /// Of the code and its value. Zero if the code is long; `bias` then numbers a second table.
    std::uint8_t bits;
    std::uint8_t advance;
    /// Added to those bits, modulo 2^16, it gives the coefficient.
    std::uint16_t bias;
  };

  struct State {
    static constexpr std::uint32_t kStop = 0;

    /// Where its lookup table starts among the entries, or kStop.
    std::uint32_t table;
    /// The state that `advance` counts from. At a stop, nonzero if the bits were no valid MCU.
    std::uint16_t origin;
    /// For the value that led here, in a tile.
    std::uint16_t place;
  };

  /// Decoding yields all of an MCU. Skimming yields its DC differences, and takes several other
  /// symbols at a step.
  enum class Mode : std::uint8_t { kDecode, kSkim };

  /// Costs nothing if the last frame was coded alike. Skimming's own tables pay only over a whole
  /// file; without them it takes one symbol at a step. Throws Unusual.
  void prepare(const Frame& frame, bool will_skim_all);

  static constexpr std::uint32_t start(Mode mode) {
    return mode == Mode::kSkim ? kMaxBlocks * kStatesPerBlock : 0;
  }
  const State* states() const { return states_.data(); }
  const Entry* entries() const { return entries_.data(); }

 private:
  struct Tables {
    std::uint32_t dc = 0;
    std::uint32_t ac = 0;
    std::uint32_t skim = 0;
  };

  // Within a block, state k has had k coefficients. From any of those, a run of zeros that is too
  // long, the end-of-block symbol, and an invalid code each lead into a range of their own.
  static constexpr int kEndOfBlock = 80;
  static constexpr int kInvalid = kEndOfBlock + 64;
  static constexpr int kStatesPerBlock = kInvalid + 64;

  std::uint32_t add_entries(std::size_t count, Entry entry);
  std::uint32_t add_table(Bytes codes, bool is_dc);
  void add_code(std::uint32_t table, std::uint32_t code, int length, Entry entry);
  std::uint32_t add_skim_table(std::uint32_t table);
  void add_states(const Frame& frame, const std::array<Tables, 3>& tables, Mode mode);

  std::array<State, std::size_t{2} * kMaxBlocks * kStatesPerBlock> states_{};
  std::vector<Entry> entries_;
  /// For each entry of the table added last, the length of the code alone.
  std::array<std::uint8_t, 1 << kLookupBits> code_lengths_{};
  /// What the states and entries were made from.
  std::vector<std::uint8_t> recipe_;
  bool has_skim_tables_ = false;
};

}  // namespace stoker::codec::jpeg
