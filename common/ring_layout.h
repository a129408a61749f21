#pragma once

// A ring is equal slots, back to back, and nothing else: all bookkeeping travels on the socket, so
// no stray write can mislead the daemon. A slot holds a batch's arrays, one after the other.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stoker/dtype.h"

namespace stoker {

namespace proto {
class Array;
}

/// DLPack's alignment.
inline constexpr std::size_t kArrayAlignment = 256;
/// A whole number of pages on any Linux, as pinning needs.
inline constexpr std::size_t kSlotAlignment = 65536;

constexpr std::size_t round_up(std::size_t value, std::size_t step) {
  return (value + step - 1) / step * step;
}

/// One slot is being read and one is being let go while the others fill.
constexpr int ring_slots(int prefetch_factor) { return prefetch_factor + 2; }

struct ArrayLayout {
  std::string name;
  DType dtype = DType::kUint8;
  std::vector<std::int64_t> shape;
  bool channels_last = false;
  bool unfinished = false;
  /// Each row's EraseMixParams lie in front of the array.
  bool has_params = false;
  /// Its bytes stand for int64 values.
  bool is_narrowed = false;
  /// Its bytes stand for elements of this type, in a table that lies in front of the array. The
  /// bytes are NCHW, and `channels_last` is for the elements.
  std::optional<DType> table_dtype;
  std::size_t offset_bytes = 0;

  /// The size of the EraseMixParams or the table in front of the array.
  std::size_t params_bytes() const;
  std::size_t size_bytes() const;
  std::uint8_t* row(std::uint8_t* slot, int index) const {
    return slot + offset_bytes + index * (size_bytes() / shape[0]);
  }
  /// In elements.
  std::vector<std::int64_t> strides() const;
};

/// Gives each array its offset.
void pack(std::vector<ArrayLayout>& arrays);
/// How far packed arrays reach into their slot.
std::size_t extent_bytes(const std::vector<ArrayLayout>& arrays);

void to_proto(const ArrayLayout& layout, proto::Array& array);
ArrayLayout from_proto(const proto::Array& array);

}  // namespace stoker
