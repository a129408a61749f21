#pragma once

#include <array>
#include <cstdint>

#include "server/codec/jpeg/idct.h"
#include "server/codec/jpeg/seek_index.h"

namespace stoker::codec::jpeg {

/// The samples of a box of MCUs, decoded from top to bottom, a row of MCUs to each lane. Only a few
/// such rows are held at a time. It keeps its memory from image to image.
class Planes {
 public:
  /// All of these must outlast the decoding.
  struct Source {
    const Frame* frame = nullptr;
    const Bitstream* stream = nullptr;
    const Automaton* automaton = nullptr;
    SeekIndex index;
  };

  void begin(const Source& source, const Box& mcus);
  /// Makes two neighbouring rows of MCUs readable, or one, and gives up those above. Throws
  /// Unusual.
  void advance_to(int first_row, int last_row);
  /// Starts at the box's left edge; `y` counts the component's rows from the image's top.
  /// A chroma row repeats its sample past each end that is the image's.
  const std::int16_t* row(int component, int y) const { return planes_[component].row(y); }

 private:
  /// Room for each lane's row, for those being read, and for a fast lane to get ahead.
  static constexpr int kHeldRows = 8;

  struct Plane {
    std::int16_t* samples = nullptr;
    std::ptrdiff_t stride = 0;
    /// A power of two.
    int held_lines = 0;

    std::int16_t* row(int y) const { return samples + (y & (held_lines - 1)) * stride; }
  };

  /// A row of MCUs that is being decoded.
  struct Job {
    int row = 0;
    /// Within the box. Negative on the way there from the nearest mark.
    int column = 0;
    int until_restart = 0;
    std::array<int, 3> dc{};
    bool is_done = false;
    std::array<BlockTarget, kMaxBlocks> targets;
    Tile tile;
  };

  void start_row(int row, Lane& lane);
  /// Tells whether the lane's row goes on.
  bool end_mcu(Lane& lane);
  static void aim(Lane& lane, Job& job);
  void extend_chroma(int row) const;

  Source source_;
  Box box_;
  std::array<Scaling, 3> scalings_;
  Buffer buffer_;
  std::array<Plane, 3> planes_;
  /// By row, modulo their number.
  std::array<Job, kHeldRows> jobs_{};
  std::array<Lane, kLanes> lanes_;
  std::size_t busy_lanes_ = 0;
  int rows_begun_ = 0;
  int rows_done_ = 0;
};

}  // namespace stoker::codec::jpeg
