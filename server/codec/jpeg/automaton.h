#pragma once

// Huffman decoding as a state machine without branches. A state is a place in a block. It names the
// lookup table for the next symbol, whose entry says how far to move on, and the state there says
// where the value goes. Ends of blocks and changes of table are ordinary moves.

#include <array>
#include <cstdint>
#include <vector>

#include "server/codec/jpeg/tile.h"

namespace stoker::codec::jpeg {

class Automaton {
 public:
  static constexpr int kLookupBits = 11;
  /// Makes 17, for the longest code and the sign after it.
  static constexpr int kSecondLookupBits = 17 - kLookupBits;
  /// No entry of a first table takes more, so that one load of the stream lasts for three steps.
  static constexpr int kMaxStepBits = 18;

  struct alignas(4) Entry {
    /// Of the code and its value. If zero in a first table, `bias` numbers a second table. If zero
    /// there, the bits are invalid.
    std::uint8_t bits;
    std::uint8_t advance;
    /// Added to those bits, modulo 2^16, it gives the coefficient.
    std::uint16_t bias;
  };

  // Within a block, state k has had k coefficients. From any of those, a run of zeros that is too
  // long and the end-of-block symbol each lead into a range of their own.
  static constexpr int kEndOfBlock = 80;
  static constexpr int kStatesPerBlock = kEndOfBlock + 64;
  template <class Number, int kMcus>
  using ByState = std::array<Number, std::size_t{kMcus} * kMaxBlocks * kStatesPerBlock + 2>;

  /// These go round one MCU, which starts in state 0, and take several symbols at a step.
  struct SkimStates {
    /// Where the table starts among the entries.
    ByState<std::uint32_t, 1> table;
    /// The state that `advance` counts from.
    ByState<std::uint32_t, 1> origin;
    /// The size of a bit position where a block starts, and otherwise 0.
    ByState<std::uint64_t, 1> step_bytes;
  };

  /// These go through a tile, and end in kDone or kFailed, whose table has no valid entry.
  struct DecodeStates {
    static constexpr int kDone = Tile::kMcus * kMaxBlocks * kStatesPerBlock;
    static constexpr int kFailed = kDone + 1;

    ByState<std::uint32_t, Tile::kMcus> table;
    /// By the last state plus `advance`. It keeps the states in use close together.
    ByState<std::uint16_t, Tile::kMcus> next;
    /// In the tile, for the value that led here.
    ByState<std::uint16_t, Tile::kMcus> place;
  };

  static constexpr std::size_t kTableSize = 1 << kLookupBits;
  /// Each component may have one of each. Before them all comes one without a valid entry.
  enum Table : std::uint8_t { kDc, kAc, kSkimDc, kSkimAc, kTables };

  /// Together, so that one register reaches all.
  struct Tables {
    std::array<Entry, (1 + 3 * kTables) * kTableSize> entries;
    SkimStates skim;
    DecodeStates decode;
  };

  /// Costs nothing if the last frame was coded alike. Throws Unusual.
  void prepare(const Frame& frame, bool will_skim);

  const Tables& tables() const { return tables_; }
  const Entry* dc_table(int block) const {
    return &tables_.entries[start_of(table_owners_[block], kDc)];
  }
  /// For a first entry without bits. The window has the symbol at its top.
  const Entry& second_entry(Entry first, std::uint64_t window) const {
    return second_entries_[(std::size_t{first.bias} << kSecondLookupBits) +
                           (window << kLookupBits >> (64 - kSecondLookupBits))];
  }

 private:
  static std::uint32_t start_of(int component, Table table) {
    return (1 + component * kTables + table) * kTableSize;
  }

  void make_table(Entry* table, Bytes codes, bool is_dc);
  void add_code(Entry* table, std::uint32_t code, int length, Entry entry);
  void make_skim_states(int blocks);
  void make_decode_states(int blocks);

  alignas(64) Tables tables_{};
  std::vector<Entry> second_entries_;
  /// The codes that the entries were made from.
  std::vector<std::uint8_t> source_codes_;
  bool has_skim_tables_ = false;
  /// The component whose tables each block of an MCU uses, and then -1.
  std::array<int, kMaxBlocks + 1> table_owners_{};
};

}  // namespace stoker::codec::jpeg
