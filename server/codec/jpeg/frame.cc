#include "server/codec/jpeg/frame.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>
#include <string_view>

#include "server/codec/jpeg/tile.h"

namespace stoker::codec::jpeg {
namespace {

enum Marker : std::uint8_t {
  kBaselineFrame = 0xc0,
  kExtendedFrame = 0xc1,
  kHuffmanTables = 0xc4,
  kFirstRestart = 0xd0,
  kEndOfImage = 0xd9,
  kScan = 0xda,
  kQuantizers = 0xdb,
  kRestartInterval = 0xdd,
  kJfif = 0xe0,
  kAdobe = 0xee,
  kLastApplication = 0xef,
  kComment = 0xfe,
};

/// libjpeg's limit.
constexpr int kMaxSide = 65500;
/// Bit positions have 32 bits.
constexpr std::size_t kMaxCodedBytes = std::size_t{1} << 28;
/// No symbol is longer than four bytes.
constexpr std::size_t kMaxTileBytes = std::size_t{Tile::kMcus} * kMaxBlocks * 64 * 4;

struct Cursor {
  Bytes left;

  Bytes take(std::size_t count) {
    require(count <= left.size());
    const Bytes taken = left.first(count);
    left = left.subspan(count);
    return taken;
  }
  int byte() { return take(1)[0]; }
  int word() {
    const Bytes both = take(2);
    return both[0] << 8 | both[1];
  }
  bool is_tagged(std::string_view tag, std::size_t size) const {
    return left.size() >= size && std::ranges::equal(left.first(tag.size()), tag);
  }
};

int table_number(int number) {
  require(number < 4);
  return number;
}

class HeaderReader {
 public:
  Frame read(Cursor file) {
    require(file.word() == 0xffd8);
    while (true) {
      require(file.byte() == 0xff);
      const int marker = file.byte();
      Cursor segment{file.take(file.word() - std::size_t{2})};
      if (marker == kScan) {
        read_scan(segment);
        frame_.rest = file.left;
        return frame_;
      }
      read_segment(marker, segment);
    }
  }

 private:
  void read_segment(int marker, Cursor& segment) {
    using namespace std::string_view_literals;
    if (marker == kBaselineFrame || marker == kExtendedFrame) {
      read_layout(segment);
    } else if (marker == kHuffmanTables) {
      while (!segment.left.empty()) read_codes(segment);
    } else if (marker == kQuantizers) {
      while (!segment.left.empty()) read_quantizers(segment);
    } else if (marker == kRestartInterval) {
      frame_.restart_interval = segment.word();
    } else {
      require(marker == kComment || (marker >= kJfif && marker <= kLastApplication));
      is_jfif_ = is_jfif_ || (marker == kJfif && segment.is_tagged("JFIF\0"sv, 14));
      if (marker == kAdobe && segment.is_tagged("Adobe", 12)) adobe_transform_ = segment.left[11];
      return;
    }
    require(segment.left.empty());
  }

  void read_layout(Cursor& segment) {
    require(frame_.component_count == 0 && segment.byte() == 8);
    frame_.height = segment.word();
    frame_.width = segment.word();
    frame_.component_count = segment.byte();
    require(frame_.component_count == 1 || frame_.component_count == 3);
    require(frame_.width >= kMinWidth && frame_.width <= kMaxSide && frame_.height > 0 &&
            frame_.height <= kMaxSide && std::int64_t{frame_.width} * frame_.height <= kMaxPixels);
    for (int i = 0; i < frame_.component_count; ++i) {
      ids_[i] = segment.byte();
      const int sampling = segment.byte();
      require(sampling == 0x11 || (i == 0 && (sampling == 0x21 || sampling == 0x22)));
      // A lone component is coded block by block, whatever its sampling.
      if (i == 0 && frame_.component_count == 3) {
        frame_.across = sampling >> 4;
        frame_.down = sampling & 15;
      }
      quantizer_numbers_[i] = table_number(segment.byte());
    }
  }

  void read_codes(Cursor& segment) {
    const int kind = segment.byte();
    const Bytes counts = segment.take(16);
    const std::size_t symbols = std::accumulate(counts.begin(), counts.end(), std::size_t{0});
    require(kind < 0x20 && symbols <= 256);
    segment.take(symbols);
    codes_[kind >> 4][table_number(kind & 15)] = {counts.data(), 16 + symbols};
  }

  void read_quantizers(Cursor& segment) {
    const int kind = segment.byte();
    require(kind < 0x20);
    auto& table = quantizers_[table_number(kind & 15)].emplace();
    for (const int place : kZigzag) table[place] = kind < 0x10 ? segment.byte() : segment.word();
  }

  void read_scan(Cursor& segment) {
    require(frame_.component_count > 0 && segment.byte() == frame_.component_count);
    require(frame_.component_count == 1 || is_ycbcr());
    for (int i = 0; i < frame_.component_count; ++i) {
      require(segment.byte() == ids_[i]);
      const int tables = segment.byte();
      const auto& quantizers = quantizers_[quantizer_numbers_[i]];
      if (!quantizers) throw Unusual();
      frame_.quantizers[i] = *quantizers;
      frame_.codes[i] = {codes_[0][table_number(tables >> 4)],
                         codes_[1][table_number(tables & 15)]};
      require(!frame_.codes[i].dc.empty() && !frame_.codes[i].ac.empty());
    }
    require(std::ranges::equal(segment.left, std::array{0, 63, 0}));
    if (frame_.restart_interval == 0) frame_.restart_interval = frame_.mcus();
  }

  bool is_ycbcr() const {
    if (ids_[0] == ids_[1] || ids_[0] == ids_[2] || ids_[1] == ids_[2]) return false;
    return is_jfif_ || (adobe_transform_ ? adobe_transform_ == 1 : ids_ == std::array{1, 2, 3});
  }

  Frame frame_;
  bool is_jfif_ = false;
  std::optional<int> adobe_transform_;
  std::array<int, 3> ids_{};
  std::array<int, 3> quantizer_numbers_{};
  std::array<std::optional<Quantizers>, 4> quantizers_;
  std::array<std::array<Bytes, 4>, 2> codes_;
};

}  // namespace

Frame read_frame(Bytes file) { return HeaderReader().read({file}); }

void Bitstream::assign(const Frame& frame) {
  require(frame.rest.size() <= kMaxCodedBytes);
  std::uint8_t* const start = buffer_.resize(frame.rest.size() + kMaxTileBytes);
  const std::size_t intervals = (frame.mcus() - 1) / frame.restart_interval + 1;
  interval_ends_.clear();
  std::uint8_t* out = start;
  for (Cursor in{frame.rest}; interval_ends_.size() < intervals;) {
    const auto* escape =
        static_cast<const std::uint8_t*>(std::memchr(in.left.data(), 0xff, in.left.size()));
    require(escape != nullptr);
    const Bytes run = in.take(escape + 1 - in.left.data());
    out = std::copy_n(run.data(), run.size(), out);
    const std::size_t marker = in.byte();
    if (marker == 0) continue;
    const std::size_t number = interval_ends_.size();
    require(marker ==
            (number + 1 == intervals ? std::size_t{kEndOfImage} : kFirstRestart + number % 8));
    interval_ends_.push_back(8 * (--out - start));
  }
  std::memset(out, 0, kMaxTileBytes + sizeof(std::uint64_t));
  // A block takes at least two bits, so a small file cannot ask for much memory.
  require(size_bits() / 2 / frame.blocks() >= static_cast<std::uint32_t>(frame.mcus()));
}

}  // namespace stoker::codec::jpeg
