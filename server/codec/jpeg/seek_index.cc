#include "server/codec/jpeg/seek_index.h"

#include <algorithm>

namespace stoker::codec::jpeg {
namespace {

/// In less, a lane would spend most of its time out of step.
constexpr std::uint32_t kMinLaneBits = 8192;
/// Blocks that a lane may find past its last bit.
constexpr std::size_t kOverrunBlocks = 8;

/// One restart interval.
struct Interval {
  std::uint32_t begin_bit = 0;
  std::uint32_t end_bit = 0;
  std::size_t blocks = 0;
};

/// Where the blocks that one lane has found start. The first opens an MCU.
struct Trail {
  Interval interval;
  std::span<std::uint32_t> room;
  SkimLane lane;
  /// The lane is to go past this.
  std::uint32_t goal_bit = 0;
  /// It is known to be in step.
  bool is_true = false;
  /// It cannot go on.
  bool has_ended = false;

  std::size_t size() const { return lane.out - room.data(); }

  /// Tells whether the lane has more to do, and has it stop before its room can be used up.
  bool aim() {
    const std::size_t spare = room.size() - size();
    has_ended = has_ended || spare <= kOverrunBlocks || lane.bit > interval.end_bit;
    if (has_ended || lane.bit > goal_bit) return false;
    // A block takes at least two bits.
    lane.last_bit = std::min<std::size_t>(goal_bit, lane.bit + 2 * (spare - kOverrunBlocks));
    return true;
  }

  void note_failure() {
    // The last byte may end in padding.
    has_ended = is_true || lane.bit + 8 > interval.end_bit;
    // If the bits are really invalid, the true trail will run into them too.
    if (!has_ended) lane = {.bit = lane.bit + 1, .out = room.data(), .job = lane.job};
  }
};

}  // namespace

class Indexer::Scan {
 public:
  Scan(Indexer& owner, const Frame& frame, const Bitstream& stream, const Automaton& automaton)
      : owner_(owner), frame_(frame), stream_(stream), automaton_(automaton) {}

  /// kSkimLanes intervals, with a lane for each.
  void index_side_by_side(std::size_t first) {
    std::array<Trail, kSkimLanes> trails;
    for (int i = 0; i < kSkimLanes; ++i) trails[i] = begin_trail(i, interval_at(first + i), 0, 1);
    follow(trails);
    for (Trail& trail : trails) join({&trail, 1});
  }

  void index_in_parts(std::size_t number) {
    const Interval interval = interval_at(number);
    const int parts =
        std::clamp<int>((interval.end_bit - interval.begin_bit) / kMinLaneBits, 1, kSkimLanes);
    std::array<Trail, kSkimLanes> trails;
    for (int i = 0; i < parts; ++i) trails[i] = begin_trail(i, interval, i, parts);
    follow(std::span(trails).first(parts));
    join(std::span(trails).first(parts));
  }

 private:
  Interval interval_at(std::size_t number) const {
    const std::size_t left = frame_.mcus() - number * frame_.restart_interval;
    return {number == 0 ? 0 : stream_.interval_ends()[number - 1], stream_.interval_ends()[number],
            std::min<std::size_t>(frame_.restart_interval, left) * blocks_};
  }

  Trail begin_trail(int lane, const Interval& interval, int part, int parts) const {
    constexpr std::size_t kOutOfStepBlocks = 1024;
    const std::size_t most = interval.blocks + kOutOfStepBlocks;
    auto* room =
        reinterpret_cast<std::uint32_t*>(owner_.trails_[lane].resize(most * sizeof(std::uint32_t)));
    const auto bit_of = [&](std::uint64_t number) -> std::uint32_t {
      return interval.begin_bit + (interval.end_bit - interval.begin_bit) * number / parts;
    };
    return {
        interval, {room, most}, {.bit = bit_of(part), .out = room}, bit_of(part + 1), part == 0};
  }

  /// Takes each to its goal, or its end.
  void follow(std::span<Trail> trails) const {
    std::array<SkimLane, kSkimLanes> lanes;
    std::size_t busy = 0;
    for (int i = 0; i < std::ssize(trails); ++i) {
      trails[i].lane.job = i;
      if (trails[i].aim()) lanes[busy++] = trails[i].lane;
    }
    while (busy > 0) {
      SkimLane& lane = skim_lanes(automaton_, stream_, std::span(lanes).first(busy));
      Trail& trail = trails[lane.job];
      trail.lane = lane;
      if (lane.has_failed) trail.note_failure();
      lane = trail.aim() ? trail.lane : lanes[--busy];
    }
  }

  /// Tells whether it has that block, if need be by going on.
  bool reaches(Trail& trail, std::size_t block) const {
    constexpr std::uint32_t kStrideBits = 512;
    while (block >= trail.size() && !trail.has_ended) {
      trail.goal_bit = std::min(trail.lane.bit + kStrideBits, trail.interval.end_bit);
      follow({&trail, 1});
    }
    return block < trail.size();
  }

  /// Appends the marks of the one interval that these cover.
  void join(std::span<Trail> trails) {
    Trail* own = &trails.front();
    std::size_t from = 0;
    std::size_t left = own->interval.blocks;
    sums_ = {};
    for (Trail& next : trails.subspan(1)) {
      std::size_t at =
          std::max(from, (own->size() - std::min(own->size(), kOverrunBlocks)) / blocks_ * blocks_);
      for (std::size_t other = 0; other < next.size() && reaches(*own, at);) {
        if (own->room[at] != next.room[other]) {
          (own->room[at] < next.room[other] ? at : other) += blocks_;
          continue;
        }
        require(at - from <= left);
        left -= at - from;
        add_marks(own->room.subspan(from, at - from));
        own = &next;
        own->is_true = true;
        from = other;
        break;
      }
    }
    require(reaches(*own, from + left));
    const std::uint32_t end_bit = own->room[from + left];
    require(end_bit <= own->interval.end_bit && own->interval.end_bit - end_bit < 8);
    add_marks(own->room.subspan(from, left));
  }

  void add_marks(std::span<const std::uint32_t> starts) {
    const std::uint8_t* const stream = stream_.data();
    const Automaton::Entry* tables[3] = {};
    for (int block = 0; block < frame_.blocks(); ++block) {
      tables[frame_.component_of(block)] = automaton_.dc_table(block);
    }
    const auto difference = [&](int component, std::uint32_t bit) {
      const std::uint64_t window = window_at(stream, bit);
      const Automaton::Entry& entry = tables[component][window >> (64 - Automaton::kLookupBits)];
      return value_of(entry.bits != 0 ? entry : automaton_.second_entry(entry, window), window);
    };
    const auto narrow = [](int sum) { return static_cast<std::int16_t>(sum); };
    auto [luma, blue, red] = sums_;
    const int luma_blocks = frame_.luma_blocks();
    const bool has_chroma = frame_.component_count > 1;
    for (const std::uint32_t* at = starts.data(); at < std::to_address(starts.end());) {
      require(static_cast<unsigned>((luma + 0x8000) | (blue + 0x8000) | (red + 0x8000)) <= 0xffff);
      owner_.marks_.push_back({*at, {narrow(luma), narrow(blue), narrow(red)}});
      for (int block = 0; block < luma_blocks; ++block) luma += difference(0, *at++);
      if (!has_chroma) continue;
      blue += difference(1, *at++);
      red += difference(2, *at++);
    }
    sums_ = {luma, blue, red};
  }

  Indexer& owner_;
  const Frame& frame_;
  const Bitstream& stream_;
  const Automaton& automaton_;
  std::size_t blocks_ = frame_.blocks();
  /// Of the DC differences so far.
  std::array<int, 3> sums_{};
};

SeekIndex Indexer::index(const Frame& frame, const Bitstream& stream, const Automaton& automaton) {
  marks_.clear();
  marks_.reserve(frame.mcus());
  Scan scan(*this, frame, stream, automaton);
  const std::size_t intervals = stream.interval_ends().size();
  std::size_t done = 0;
  for (; done + kSkimLanes <= intervals; done += kSkimLanes) scan.index_side_by_side(done);
  for (; done < intervals; ++done) scan.index_in_parts(done);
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
