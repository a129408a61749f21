#include "server/codec/jpeg/automaton.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace stoker::codec::jpeg {
namespace {

using Entry = Automaton::Entry;

constexpr int kSecondTableSize = 1 << Automaton::kSecondLookupBits;
/// 8-bit samples need no more.
constexpr int kMaxValueBits = 11;
/// One skimming step passes at most this many coefficients, and is not used nearer a block's end.
constexpr int kMaxSkim = 16;

/// As whole words, which vectorises.
void fill(Entry* first, std::size_t count, Entry entry) {
  using Word [[gnu::may_alias]] = std::uint32_t;
  std::fill_n(reinterpret_cast<Word*>(first), count, std::bit_cast<std::uint32_t>(entry));
}

/// Calls `visit(code, length, entry)` for the codes of up to that length, in their order.
template <class Visit>
void for_each_code(Bytes codes, bool is_dc, int longest, const Visit& visit) {
  const std::uint8_t* symbol = codes.data() + 16;
  std::uint32_t code = 0;
  for (int length = 1; length <= longest; ++length, code *= 2) {
    require(code + codes[length - 1] < 1U << length);
    for (int count = codes[length - 1]; count > 0; --count, ++code, ++symbol) {
      require(!is_dc || *symbol < 16);
      const int zeros = *symbol >> 4;
      const int size = *symbol & 15;
      if (size > kMaxValueBits) continue;
      const bool ends_block = !is_dc && size == 0 && zeros < 15;
      visit(code, length,
            Entry{static_cast<std::uint8_t>(length + size),
                  static_cast<std::uint8_t>(ends_block ? Automaton::kEndOfBlock : zeros + 1),
                  static_cast<std::uint16_t>(-(code << size))});
    }
  }
}

/// Fills in, for a window of so many bits, each first symbol and all that is known to follow it.
/// The AC table for a window of n bits starts at shorter[1 << n]. Other entries stay as they are.
void add_skim_steps(Entry* table, int window, Bytes codes, bool is_dc, const Entry* shorter) {
  for_each_code(codes, is_dc, window, [&](std::uint32_t code, int length, Entry first) {
    if (first.bits > Automaton::kMaxStepBits) return;
    Entry* const range = table + (code << (window - length));
    const int count = 1 << (window - length);
    if (first.bits >= window || first.advance >= kMaxSkim) return fill(range, count, first);
    // The value's bits do not matter, so the range repeats.
    const int period = 1 << (window - first.bits);
    for (int i = 0; i < period; ++i) {
      const Entry rest = shorter[period + i];
      const int passed =
          rest.advance - (rest.advance >= Automaton::kEndOfBlock ? Automaton::kEndOfBlock : 0);
      const bool fits = std::max(rest.bits + first.bits - Automaton::kMaxStepBits,
                                 passed + first.advance - kMaxSkim) <= 0;
      range[i] = {static_cast<std::uint8_t>(first.bits + (fits ? rest.bits : 0)),
                  static_cast<std::uint8_t>(first.advance + (fits ? rest.advance : 0)), 0};
    }
    for (int done = period; done < count; done *= 2) std::copy_n(range, done, range + done);
  });
}

}  // namespace

void Automaton::prepare(const Frame& frame, bool will_skim) {
  const auto all_codes = std::span(frame.codes).first(frame.component_count);
  std::array<int, 3> owners{0, 1, 2};
  std::vector<std::uint8_t> source_codes;
  for (int i = 0; i < frame.component_count; ++i) {
    const auto [dc, ac] = all_codes[i];
    source_codes.insert(source_codes.end(), dc.begin(), dc.end());
    source_codes.insert(source_codes.end(), ac.begin(), ac.end());
    if (i > 0 && std::ranges::equal(dc, all_codes[i - 1].dc) &&
        std::ranges::equal(ac, all_codes[i - 1].ac)) {
      owners[i] = owners[i - 1];
    }
  }
  decltype(table_owners_) table_owners{};
  for (int block = 0; block < frame.blocks(); ++block) {
    table_owners[block] = owners[frame.component_of(block)];
  }
  table_owners[frame.blocks()] = -1;
  if (std::exchange(table_owners_, table_owners) != table_owners) {
    make_skim_states(frame.blocks());
    make_decode_states(frame.blocks());
  }
  if (source_codes == source_codes_ && (has_skim_tables_ || !will_skim)) return;

  source_codes_.clear();
  // The first is that of all invalid codes.
  second_entries_.assign(kSecondTableSize, {});
  for (int i = 0; i < frame.component_count; ++i) {
    if (owners[i] != i) continue;
    const auto table = [&](Table kind) { return &tables_.entries[start_of(i, kind)]; };
    const auto [dc, ac] = all_codes[i];
    make_table(table(kDc), dc, true);
    make_table(table(kAc), ac, false);
    if (!will_skim) continue;
    std::array<Entry, kTableSize> shorter{};
    for (int window = 1; window < kLookupBits; ++window) {
      add_skim_steps(&shorter[1 << window], window, ac, false, shorter.data());
    }
    std::copy_n(table(kDc), 2 * kTableSize, table(kSkimDc));
    add_skim_steps(table(kSkimDc), kLookupBits, dc, true, shorter.data());
    add_skim_steps(table(kSkimAc), kLookupBits, ac, false, shorter.data());
  }
  has_skim_tables_ = will_skim;
  source_codes_ = std::move(source_codes);
}

void Automaton::make_table(Entry* table, Bytes codes, bool is_dc) {
  fill(table, kTableSize, {});
  for_each_code(codes, is_dc, 16, [&](std::uint32_t code, int length, Entry entry) {
    const int size = entry.bits - length;
    if (size == 0) return add_code(table, code, length, entry);
    // A value's first bit is its sign, and the lookup takes it in.
    add_code(table, 2 * code + 1, length + 1, entry);
    entry.bias -= (1 << size) - 1;
    add_code(table, 2 * code, length + 1, entry);
  });
}

void Automaton::add_code(Entry* table, std::uint32_t code, int length, Entry entry) {
  const int spare = kLookupBits - length;
  if (spare >= 0 && entry.bits <= kMaxStepBits)
    return fill(table + (code << spare), 1 << spare, entry);

  const std::size_t first = spare >= 0 ? code << spare : code >> -spare;
  if (table[first].bias == 0) {
    fill(table + first, 1 << std::max(spare, 0),
         {0, 0, static_cast<std::uint16_t>(second_entries_.size() / kSecondTableSize)});
    second_entries_.resize(second_entries_.size() + kSecondTableSize);
  }
  const int known = std::max(-spare, 0);
  const int unknown = kSecondLookupBits - known;
  fill(&second_entries_[table[first].bias * kSecondTableSize +
                        ((code & ((1 << known) - 1)) << unknown)],
       1 << unknown, entry);
}

void Automaton::make_skim_states(int blocks) {
  SkimStates& states = tables_.skim = {};
  const auto open = [&](int state, int block) {
    states.table[state] = start_of(table_owners_[block], kSkimDc);
    states.origin[state] = block * kStatesPerBlock;
    states.step_bytes[state] = sizeof(std::uint32_t);
  };
  open(0, 0);
  for (int block = 0; block < blocks; ++block) {
    const int first = block * kStatesPerBlock;
    for (int k = 1; k < 64; ++k) {
      states.table[first + k] = start_of(table_owners_[block], k + kMaxSkim < 64 ? kSkimAc : kAc);
      states.origin[first + k] = first + k;
      open(first + kEndOfBlock + k, (block + 1) % blocks);
    }
    open(first + 64, (block + 1) % blocks);
  }
}

void Automaton::make_decode_states(int blocks) {
  DecodeStates& states = tables_.decode;
  states.next.fill(DecodeStates::kFailed);
  for (int number = 0; number < Tile::kMcus * blocks; ++number) {
    const auto [mcu, block] = std::div(number, blocks);
    const int first = number * kStatesPerBlock;
    const int after =
        number + 1 < Tile::kMcus * blocks ? first + kStatesPerBlock : DecodeStates::kDone;
    for (int k = 0; k < 64; ++k) {
      const int next = k < 63 ? first + k + 1 : after;
      states.table[first + k] = start_of(table_owners_[block], k == 0 ? kDc : kAc);
      states.next[first + k + 1] = next;
      // The end of a block has the value 0, which its last coefficient then gets.
      states.next[first + k + kEndOfBlock] = after;
      states.place[next] =
          block * Tile::kBlock + kZigzag[k] / 8 * Tile::kRow + 8 * mcu + kZigzag[k] % 8;
    }
  }
  // Within the tile, wherever the lane starts. The file is then given up.
  states.place[DecodeStates::kFailed] = states.place[DecodeStates::kDone];
}

}  // namespace stoker::codec::jpeg
