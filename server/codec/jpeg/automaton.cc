#include "server/codec/jpeg/automaton.h"

#include <algorithm>

namespace stoker::codec::jpeg {
namespace {

constexpr int kTableSize = 1 << Automaton::kLookupBits;
constexpr int kSecondTableSize = 1 << Automaton::kSecondLookupBits;
/// 8-bit samples need no more. It keeps a symbol within 27 bits, so that one load holds two.
constexpr int kMaxValueBits = 11;
/// One skimming step passes at most this many coefficients, and is not used nearer a block's end.
constexpr int kMaxSkim = 16;

}  // namespace

void Automaton::prepare(const Frame& frame, bool will_skim_all) {
  const auto components = std::span(frame.components).first(frame.component_count);
  std::vector<std::uint8_t> recipe{static_cast<std::uint8_t>(frame.luma_blocks())};
  for (const Component& component : components) {
    recipe.insert(recipe.end(), component.dc_codes.begin(), component.dc_codes.end());
    recipe.insert(recipe.end(), component.ac_codes.begin(), component.ac_codes.end());
  }
  if (recipe == recipe_ && (has_skim_tables_ || !will_skim_all)) return;
  has_skim_tables_ = will_skim_all;
  recipe_.clear();
  entries_.clear();
  // The second table of all invalid codes. It also keeps other tables from starting at kStop.
  add_entries(kSecondTableSize, {1, kInvalid, 0});

  std::array<Tables, 3> tables;
  for (std::size_t i = 0; i < components.size(); ++i) {
    if (i > 0 && std::ranges::equal(components[i].dc_codes, components[i - 1].dc_codes) &&
        std::ranges::equal(components[i].ac_codes, components[i - 1].ac_codes)) {
      tables[i] = tables[i - 1];
      continue;
    }
    tables[i].dc = add_table(components[i].dc_codes, true);
    tables[i].ac = add_table(components[i].ac_codes, false);
    tables[i].skim = will_skim_all ? add_skim_table(tables[i].ac) : tables[i].ac;
  }
  add_states(frame, tables, Mode::kDecode);
  add_states(frame, tables, Mode::kSkim);
  recipe_ = std::move(recipe);
}

std::uint32_t Automaton::add_entries(std::size_t count, Entry entry) {
  entries_.insert(entries_.end(), count, entry);
  return entries_.size() - count;
}

std::uint32_t Automaton::add_table(Bytes codes, bool is_dc) {
  const std::uint32_t table = add_entries(kTableSize, {});
  const std::uint8_t* symbol = codes.data() + 16;
  std::uint32_t code = 0;
  for (int length = 1; length <= 16; ++length, code *= 2) {
    require(code + codes[length - 1] < 1U << length);
    for (int count = codes[length - 1]; count > 0; --count, ++code, ++symbol) {
      require(!is_dc || *symbol < 16);
      const int zeros = *symbol >> 4;
      const int size = *symbol & 15;
      if (size > kMaxValueBits) continue;
      const bool ends_block = !is_dc && size == 0 && zeros < 15;
      Entry entry{static_cast<std::uint8_t>(length + size),
                  static_cast<std::uint8_t>(ends_block ? kEndOfBlock : zeros + 1),
                  static_cast<std::uint16_t>(-(code << size))};
      if (length <= kLookupBits) {
        const int spare = kLookupBits - length;
        std::fill_n(&code_lengths_[code << spare], 1 << spare, length);
      }
      if (size == 0) {
        add_code(table, code, length, entry);
        continue;
      }
      // A value's first bit is its sign, and the lookup takes it in.
      add_code(table, 2 * code + 1, length + 1, entry);
      entry.bias -= (1 << size) - 1;
      add_code(table, 2 * code, length + 1, entry);
    }
  }
  return table;
}

void Automaton::add_code(std::uint32_t table, std::uint32_t code, int length, Entry entry) {
  int spare = kLookupBits - length;
  if (spare < 0) {
    const std::size_t first = table + (code >> -spare);
    if (entries_[first].bias == 0) {
      const std::uint32_t second = add_entries(kSecondTableSize, entries_[0]);
      entries_[first].bias = second / kSecondTableSize;
    }
    table = entries_[first].bias * kSecondTableSize;
    code &= (1 << -spare) - 1;
    spare += kSecondLookupBits;
  }
  std::fill_n(&entries_[table + (code << spare)], 1 << spare, entry);
}

std::uint32_t Automaton::add_skim_table(std::uint32_t table) {
  const std::uint32_t skim = add_entries(kTableSize, {});
  for (int index = 0; index < kTableSize; ++index) {
    Entry all = entries_[table + index];
    while (all.bits != 0 && all.bits < kLookupBits && all.advance <= kMaxSkim) {
      const int rest = index << all.bits & (kTableSize - 1);
      const Entry next = entries_[table + rest];
      const bool ends_block = next.advance == kEndOfBlock;
      if (next.bits == 0 || all.bits + code_lengths_[rest] > kLookupBits ||
          (!ends_block && all.advance + next.advance > kMaxSkim)) {
        break;
      }
      all.bits += next.bits;
      all.advance = ends_block ? kEndOfBlock : all.advance + next.advance;
    }
    entries_[skim + index] = all;
  }
  return skim;
}

void Automaton::add_states(const Frame& frame, const std::array<Tables, 3>& tables, Mode mode) {
  const auto opening = [&](int block) -> State {
    if (block == frame.blocks()) return {State::kStop, 0, Tile::kBin};
    return {tables[frame.component_of(block)].dc,
            static_cast<std::uint16_t>(start(mode) + block * kStatesPerBlock), Tile::kBin};
  };
  for (int block = 0; block < frame.blocks(); ++block) {
    const Tables& own = tables[frame.component_of(block)];
    const int first = opening(block).origin;
    State* states = &states_[first];
    std::fill_n(states, kStatesPerBlock, State{State::kStop, 1, Tile::kBin});
    std::fill(states + kEndOfBlock, states + kInvalid, opening(block + 1));
    states[0] = opening(block);
    states[64] = opening(block + 1);
    for (int k = 1; k <= 64; ++k) {
      if (k < 64) {
        states[k].table = mode == Mode::kSkim && k + kMaxSkim < 64 ? own.skim : own.ac;
        states[k].origin = first + k;
      }
      if (mode == Mode::kDecode || k == 1) {
        states[k].place =
            block * Tile::kBlock + kZigzag[k - 1] / 8 * Tile::kRow + kZigzag[k - 1] % 8;
      }
    }
  }
}

}  // namespace stoker::codec::jpeg
