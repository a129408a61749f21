#include "server/codec/jpeg/planes.h"

#include <algorithm>

#include "common/ring_layout.h"

namespace stoker::codec::jpeg {
namespace {

/// Samples before each row. One is needed, and this many keep rows aligned.
constexpr std::ptrdiff_t kMargin = 32;

}  // namespace

void Planes::begin(const Source& source, const Box& mcus) {
  source_ = source;
  box_ = mcus;
  busy_lanes_ = 0;
  rows_begun_ = rows_done_ = box_.y.begin;
  // The last image may have been left halfway.
  for (Job& job : jobs_) {
    if (!job.is_done) job.tile = {};
    job.is_done = true;
  }

  const Frame& frame = *source_.frame;
  const auto columns = static_cast<std::ptrdiff_t>(round_up(box_.x.size, Tile::kMcus));
  std::array<std::ptrdiff_t, 4> starts{kMargin};
  for (int i = 0; i < frame.component_count; ++i) {
    scalings_[i] = Scaling(frame.components[i]);
    planes_[i].stride = columns * 8 * (i == 0 ? frame.across : 1) + kMargin;
    planes_[i].held_lines = kHeldRows * 8 * (i == 0 ? frame.down : 1);
    starts[i + 1] = starts[i] + planes_[i].stride * planes_[i].held_lines;
  }
  auto* samples = reinterpret_cast<std::int16_t*>(
      buffer_.resize(starts[frame.component_count] * sizeof(std::int16_t)));
  for (int i = 0; i < frame.component_count; ++i) planes_[i].samples = samples + starts[i];
}

void Planes::advance_to(int first_row, int last_row) {
  const int end_row = std::min(first_row + kHeldRows, box_.y.end());
  while (rows_done_ <= last_row) {
    while (busy_lanes_ < kLanes && rows_begun_ < end_row) {
      start_row(rows_begun_++, lanes_[busy_lanes_++]);
    }
    const auto lanes = std::span(lanes_).first(busy_lanes_);
    Lane* lane = nullptr;
    do {
      lane = &run_lanes(*source_.automaton, *source_.stream, lanes);
    } while (end_mcu(*lane));
    *lane = lanes_[--busy_lanes_];
    while (rows_done_ < rows_begun_ && jobs_[rows_done_ % kHeldRows].is_done) ++rows_done_;
  }
}

void Planes::start_row(int row, Lane& lane) {
  const Frame& frame = *source_.frame;
  const int wanted = row * frame.mcu_columns() + box_.x.begin;
  const int spacing = spacing_of(source_.index.size(), frame.mcus());
  const Mark& mark = source_.index[wanted / spacing];
  require(mark.bit < source_.stream->size_bits());

  Job& job = jobs_[row % kHeldRows];
  job.row = row;
  job.column = -(wanted % spacing);
  job.until_restart = frame.restart_interval - (wanted + job.column) % frame.restart_interval;
  job.is_done = false;
  std::ranges::copy(mark.dc, job.dc.begin());
  for (int block = 0; block < frame.blocks(); ++block) {
    const int component = frame.component_of(block);
    const Plane& plane = planes_[component];
    std::int16_t* samples = component > 0
                                ? plane.row(8 * row)
                                : plane.row(8 * (row * frame.down + block / frame.across)) +
                                      std::ptrdiff_t{8} * (block % frame.across);
    job.targets[block] = {&scalings_[component], samples, plane.stride,
                          component > 0 ? 8 : 8 * frame.across};
  }
  lane = {.bit = mark.bit, .job = row % kHeldRows};
  aim(lane, job);
}

bool Planes::end_mcu(Lane& lane) {
  const Frame& frame = *source_.frame;
  require(!has_failed(*source_.automaton, lane) && lane.bit <= source_.stream->size_bits());
  Job& job = jobs_[lane.job];
  const auto add_up = [&](int block, int& dc) {
    std::int16_t& value = lane.out[block * Tile::kBlock];
    dc = value = static_cast<std::int16_t>(dc + value);
  };
  const int luma_blocks = frame.luma_blocks();
  for (int block = 0; block < luma_blocks; ++block) add_up(block, job.dc[0]);
  if (frame.component_count > 1) {
    add_up(luma_blocks, job.dc[1]);
    add_up(luma_blocks + 1, job.dc[2]);
  }
  if (--job.until_restart == 0) {
    job.until_restart = frame.restart_interval;
    job.dc = {};
    lane.bit = round_up(lane.bit, 8);
  }

  const int last = job.column++;
  const bool ends_row = job.column == box_.x.size;
  if (last >= 0 && (ends_row || job.column % Tile::kMcus == 0)) {
    require(transform_tile(job.tile, std::span(job.targets).first(frame.blocks()),
                           last - last % Tile::kMcus));
  }
  if (!ends_row) {
    aim(lane, job);
    return true;
  }
  if (frame.across == 2) extend_chroma(job.row);
  job.is_done = true;
  return false;
}

void Planes::aim(Lane& lane, Job& job) {
  lane.state = Automaton::start(job.column < 0 ? Automaton::Mode::kSkim : Automaton::Mode::kDecode);
  lane.out = &job.tile.values[std::size_t{8} * (std::max(job.column, 0) % Tile::kMcus)];
}

void Planes::extend_chroma(int row) const {
  const int width = std::min((source_.frame->width + 1) / 2, 8 * box_.x.end()) - 8 * box_.x.begin;
  for (const Plane& plane : std::span(planes_).subspan(1)) {
    for (int y = 8 * row; y < 8 * row + 8; ++y) {
      std::int16_t* samples = plane.row(y);
      samples[-1] = samples[0];
      samples[width] = samples[width - 1];
    }
  }
}

}  // namespace stoker::codec::jpeg
