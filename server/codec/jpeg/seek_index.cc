#include "server/codec/jpeg/seek_index.h"

#include <algorithm>
#include <utility>

namespace stoker::codec::jpeg {
namespace {

constexpr std::uint32_t kSkim = Automaton::start(Automaton::Mode::kSkim);
/// In less, a lane would spend most of its time out of step.
constexpr std::uint32_t kMinLaneBits = 8192;

/// Turns each MCU's differences into the values before it.
void add_up(std::span<Mark> marks) {
  std::array<int, 3> sums{};
  for (Mark& mark : marks) {
    for (std::size_t i = 0; i < sums.size(); ++i) {
      const int before = sums[i];
      sums[i] += mark.dc[i];
      mark.dc[i] = static_cast<std::int16_t>(before);
      require(before == mark.dc[i]);
    }
  }
}

}  // namespace

/// One restart interval.
class Indexer::Interval {
 public:
  Interval(Indexer& owner, const Frame& frame, const Bitstream& stream, const Automaton& automaton)
      : owner_(owner), frame_(frame), stream_(stream), automaton_(automaton) {}

  /// Appends its marks.
  void index(std::uint32_t begin_bit, std::uint32_t end_bit, std::size_t mcus) {
    std::vector<Mark>& marks = owner_.marks_;
    const std::size_t wanted = marks.size() + mcus;
    const int lanes = std::min<int>((end_bit - begin_bit) / kMinLaneBits, kLanes);
    if (lanes > 0) explore(begin_bit, end_bit, lanes, mcus);

    std::uint32_t bit = begin_bit;
    const auto walk_one = [&] {
      require(bit < end_bit && marks.size() < wanted);
      Lane lane{bit, kSkim, owner_.tiles_[0].values.data()};
      require(!has_failed(automaton_, run_lanes(automaton_, stream_, {&lane, 1})));
      note(lane, std::exchange(bit, lane.bit), marks);
    };
    for (const Trail& trail : std::span(owner_.trails_).first(lanes)) {
      for (auto met = trail.mcus.begin(); met != trail.mcus.end(); ++met) {
        while (bit < met->bit) walk_one();
        if (bit != met->bit) continue;
        marks.insert(marks.end(), met, trail.mcus.end());
        bit = trail.end_bit;
        break;
      }
    }
    while (marks.size() < wanted) walk_one();
    require(marks.size() == wanted && bit <= end_bit && end_bit - bit < 8);
    add_up(std::span(marks).last(mcus));
  }

 private:
  void explore(std::uint32_t begin_bit, std::uint32_t end_bit, int count, std::size_t mcus) {
    // The last byte may end in padding.
    const std::uint32_t stretch = (end_bit - 7 - begin_bit) / count;
    std::array<Lane, kLanes> all;
    for (int i = 0; i < count; ++i) {
      all[i] = {begin_bit + i * stretch, kSkim, owner_.tiles_[i].values.data(), 0, i};
      owner_.trails_[i].mcus.clear();
      owner_.trails_[i].end_bit = all[i].bit;
    }
    for (auto lanes = std::span(all).first(count); !lanes.empty();) {
      Lane& lane = run_lanes(automaton_, stream_, lanes);
      Trail& trail = owner_.trails_[lane.job];
      // If the bits are really invalid, the walk from the true start will run into them too.
      has_failed(automaton_, lane) ? trail.mcus.clear() : note(lane, trail.end_bit, trail.mcus);
      trail.end_bit = lane.bit;
      lane.state = kSkim;
      if (lane.bit >= begin_bit + (lane.job + 1) * stretch || trail.mcus.size() > mcus) {
        lane = lanes.back();
        lanes = lanes.first(lanes.size() - 1);
      }
    }
  }

  void note(const Lane& lane, std::uint32_t first_bit, std::vector<Mark>& marks) const {
    // Blocks that the frame does not have stay zero.
    const auto difference = [&](int block) { return lane.out[block * Tile::kBlock]; };
    Mark& mark = marks.emplace_back();
    mark.bit = first_bit;
    int luma = 0;
    for (int block = 0; block < luma_blocks_; ++block) luma += difference(block);
    mark.dc = {static_cast<std::int16_t>(luma), difference(luma_blocks_),
               difference(luma_blocks_ + 1)};
  }

  Indexer& owner_;
  const Frame& frame_;
  const Bitstream& stream_;
  const Automaton& automaton_;
  int luma_blocks_ = frame_.luma_blocks();
};

SeekIndex Indexer::index(const Frame& frame, const Bitstream& stream, const Automaton& automaton) {
  marks_.clear();
  marks_.reserve(frame.mcus());
  for (Tile& tile : tiles_) {
    for (int block = 0; block < kMaxBlocks; ++block) tile.values[block * Tile::kBlock] = 0;
  }
  Interval interval(*this, frame, stream, automaton);
  std::uint32_t begin_bit = 0;
  for (const std::uint32_t end_bit : stream.interval_ends()) {
    const std::size_t left = frame.mcus() - marks_.size();
    interval.index(std::exchange(begin_bit, end_bit), end_bit,
                   std::min<std::size_t>(frame.restart_interval, left));
  }
  return marks_;
}

std::vector<Mark> thin_out(SeekIndex whole, std::size_t file_bytes) {
  const std::size_t most =
      std::clamp<std::size_t>(file_bytes / kFileBytesPerIndexByte / sizeof(Mark), 1, whole.size());
  const std::size_t spacing = spacing_of(most, whole.size());
  std::vector<Mark> kept;
  kept.reserve(most);
  for (std::size_t mcu = 0; mcu < whole.size(); mcu += spacing) kept.push_back(whole[mcu]);
  return kept;
}

}  // namespace stoker::codec::jpeg
