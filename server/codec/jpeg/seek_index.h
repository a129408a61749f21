#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "server/codec/jpeg/lanes.h"

namespace stoker::codec::jpeg {

/// All that it takes to start decoding at one MCU.
struct Mark {
  std::uint32_t bit = 0;
  /// Each component's last DC value, to which the next difference is added.
  std::array<std::int16_t, 3> dc{};
};

/// Marks at even distances through the image's MCUs. The distance follows from their number.
using SeekIndex = std::span<const Mark>;

inline int spacing_of(std::size_t marks, std::size_t mcus) {
  return static_cast<int>((mcus + marks - 1) / marks);
}

inline constexpr std::size_t kFileBytesPerIndexByte = 32;

/// Keeps so few of a whole index's marks that they are that small beside the file.
std::vector<Mark> thin_out(SeekIndex whole, std::size_t file_bytes);

/// Finds every MCU, and so checks the whole file. It keeps its memory from call to call.
///
/// Lanes start at restart markers, or else at arbitrary bits. There they decode nonsense at first,
/// but soon fall into step with the real MCUs. Decoding from the true start then only has to go on
/// until it meets the next lane's trail, since from a common MCU boundary on, both would find the
/// same.
class Indexer {
 public:
  /// Throws Unusual. The result holds until the next call.
  SeekIndex index(const Frame& frame, const Bitstream& stream, const Automaton& automaton);

 private:
  class Scan;

  /// One for each lane.
  std::array<Buffer, kSkimLanes> trails_;
  std::vector<Mark> marks_;
};

}  // namespace stoker::codec::jpeg
