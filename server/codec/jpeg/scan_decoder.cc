#include "server/codec/jpeg/scan_decoder.h"

#include <algorithm>

#include "common/ring_layout.h"

namespace stoker::codec::jpeg {

void ScanDecoder::open(Bytes file, SeekIndex index) {
  frame_ = read_frame(file);
  stream_.assign(frame_);
  automaton_.prepare(frame_, index.empty());
  index_ = index.empty() ? indexer_.index(frame_, stream_, automaton_) : index;
}

Box ScanDecoder::begin(const Box& mcus) {
  busy_lanes_ = 0;
  rows_begun_ = rows_done_ = mcus.y.begin;
  return box_ = mcus;
}

void ScanDecoder::advance(int last_row, int end_row, TileSink& sink) {
  while (rows_done_ <= last_row) {
    const int limit = std::min({end_row, rows_done_ + kJobs, box_.y.end()});
    while (busy_lanes_ < kDecodeLanes && rows_begun_ < limit) {
      start_row(rows_begun_++, lanes_[busy_lanes_++]);
    }
    const auto lanes = std::span(lanes_).first(busy_lanes_);
    DecodeLane* lane = nullptr;
    do {
      lane = &decode_lanes(automaton_, stream_, lanes);
    } while (end_run(*lane, sink));
    *lane = lanes_[--busy_lanes_];
    while (rows_done_ < rows_begun_ && jobs_[rows_done_ % kJobs].is_done) ++rows_done_;
  }
}

void ScanDecoder::start_row(int row, DecodeLane& lane) {
  const int wanted = row * frame_.mcu_columns() + box_.x.begin;
  const int spacing = spacing_of(index_.size(), frame_.mcus());
  const Mark& mark = index_[wanted / spacing];
  require(mark.bit < stream_.size_bits());

  Job& job = jobs_[row % kJobs];
  job.row = row;
  job.column = -(wanted % spacing);
  job.until_restart = frame_.restart_interval - (wanted + job.column) % frame_.restart_interval;
  job.is_done = false;
  std::ranges::copy(mark.dc, job.dc.begin());
  lane = {.bit = mark.bit, .job = row % kJobs};
  aim(lane, job);
}

void ScanDecoder::aim(DecodeLane& lane, Job& job) const {
  const int slot = std::max(job.column, 0) % Tile::kMcus;
  job.count = std::min(
      {Tile::kMcus - slot, job.until_restart, (job.column < 0 ? 0 : box_.x.size) - job.column});
  if (slot == 0) std::fill_n(job.tile.values.data(), frame_.blocks() * Tile::kBlock, 0);
  const int spare = Tile::kMcus - job.count;
  lane.state = spare * frame_.blocks() * Automaton::kStatesPerBlock;
  lane.origin = job.tile.values.data() + std::ptrdiff_t{8} * (slot - spare);
}

bool ScanDecoder::end_run(DecodeLane& lane, TileSink& sink) {
  require(!lane.has_failed && lane.bit <= stream_.size_bits());
  Job& job = jobs_[lane.job];
  const int slot = std::max(job.column, 0) % Tile::kMcus;
  const int luma_blocks = frame_.luma_blocks();
  for (int mcu = slot; mcu < slot + job.count; ++mcu) {
    const auto add_up = [&](int block, int& dc) {
      std::int16_t& value = job.tile.dc(block, mcu);
      dc = value = static_cast<std::int16_t>(dc + value);
    };
    for (int block = 0; block < luma_blocks; ++block) add_up(block, job.dc[0]);
    if (frame_.component_count == 1) continue;
    add_up(luma_blocks, job.dc[1]);
    add_up(luma_blocks + 1, job.dc[2]);
  }
  if ((job.until_restart -= job.count) == 0) {
    job.until_restart = frame_.restart_interval;
    job.dc = {};
    lane.bit = round_up(lane.bit, 8);
  }

  const int tile_column = job.column - slot;
  job.column += job.count;
  job.is_done = job.column == box_.x.size;
  if (tile_column >= 0 && (job.is_done || slot + job.count == Tile::kMcus)) {
    sink.take(job.tile, job.row, tile_column);
  }
  if (!job.is_done) aim(lane, job);
  return !job.is_done;
}

}  // namespace stoker::codec::jpeg
