#pragma once

#include <array>

#include "server/codec/jpeg/seek_index.h"

namespace stoker::codec::jpeg {

/// A file's coefficients, decoded a row of MCUs to each lane. It keeps its memory from file to
/// file.
class ScanDecoder final : public TileSource {
 public:
  /// Without an index, this checks the whole file and makes one. A wrong index gives wrong
  /// coefficients, but does no other harm. File and index must outlast the decoding. Throws
  /// Unusual.
  void open(Bytes file, SeekIndex index);
  const Frame& frame() const { return frame_; }
  SeekIndex index() const { return index_; }

  Box begin(const Box& mcus) override;
  void advance(int last_row, int end_row, TileSink& sink) override;
  int rows_at_once() const override { return kJobs; }
  bool is_checked() const override { return false; }

 private:
  /// Enough for each lane's row, for those being read, and for a fast lane to get ahead.
  static constexpr int kJobs = 8;

  /// A row of MCUs that is being decoded.
  struct Job {
    int row = 0;
    /// Within the box. Negative on the way there from the nearest mark.
    int column = 0;
    /// The MCUs that its lane is taking.
    int count = 0;
    int until_restart = 0;
    std::array<int, 3> dc{};
    bool is_done = false;
    Tile tile;
  };

  void start_row(int row, DecodeLane& lane);
  void aim(DecodeLane& lane, Job& job) const;
  /// Tells whether the lane's row goes on.
  bool end_run(DecodeLane& lane, TileSink& sink);

  Frame frame_;
  Bitstream stream_;
  Automaton automaton_;
  Indexer indexer_;
  SeekIndex index_;

  Box box_;
  /// By row, modulo their number.
  std::array<Job, kJobs> jobs_{};
  std::array<DecodeLane, kDecodeLanes> lanes_;
  std::size_t busy_lanes_ = 0;
  int rows_begun_ = 0;
  int rows_done_ = 0;
};

}  // namespace stoker::codec::jpeg
