#include "client/python/jpeg_header.h"

#include <cstdint>

namespace stoker::python {
namespace {

using namespace std::string_view_literals;

enum Marker : std::uint8_t {
  kBaseline = 0xc0,
  kExtended = 0xc1,
  kHuffmanTables = 0xc4,
  kScan = 0xda,
  kQuantizationTables = 0xdb,
  kRestartInterval = 0xdd,
  kFirstApplication = 0xe0,
  kLastApplication = 0xef,
  kComment = 0xfe,
};

int byte_at(std::string_view bytes, std::size_t at) { return static_cast<std::uint8_t>(bytes[at]); }
int word_at(std::string_view bytes, std::size_t at) {
  return byte_at(bytes, at) << 8 | byte_at(bytes, at + 1);
}

class HeaderParser {
 public:
  /// False if the segment is not plain. `start` is all of it, or its first kStartBytes.
  bool take(int marker, std::string_view start, std::size_t size_bytes) {
    constexpr std::size_t kTableBytes = 65;
    if (marker == kBaseline || marker == kExtended) return take_frame(start, size_bytes);
    if (marker >= kFirstApplication && marker <= kLastApplication) return take_application(start);
    if (marker == kQuantizationTables) {
      for (std::size_t at = 0; at < start.size(); at += kTableBytes) {
        if (byte_at(start, at) > 3) return false;
      }
      return size_bytes == start.size() && size_bytes % kTableBytes == 0;
    }
    return marker == kHuffmanTables || marker == kRestartInterval || marker == kComment;
  }

  std::optional<JpegHeader> result() const {
    // Without a density, Pillow parses the EXIF data for one.
    if (header_.width == 0 || header_.height == 0 || (has_exif_ && !has_density_)) {
      return std::nullopt;
    }
    return header_;
  }

  static constexpr std::size_t kStartBytes = 260;

 private:
  bool take_frame(std::string_view frame, std::size_t size_bytes) {
    if (header_.channels != 0 || (size_bytes != 9 && size_bytes != 15)) return false;
    header_.height = word_at(frame, 1);
    header_.width = word_at(frame, 3);
    header_.channels = byte_at(frame, 5);
    return byte_at(frame, 0) == 8 && size_bytes == 6 + 3UL * header_.channels;
  }

  bool take_application(std::string_view start) {
    if (start.starts_with("JFIF")) {
      has_density_ |= start.size() >= 12 && byte_at(start, 7) == 1;
      return start.size() >= 12;
    }
    has_exif_ |= start.starts_with("Exif");
    header_.has_tags |= has_exif_ || start.starts_with("http");
    if (start.starts_with("ICC_PROFILE")) return start.size() >= 14;
    if (start.starts_with("Adobe")) return start.size() >= 12;
    return !start.starts_with("MPF") && !start.starts_with("Photoshop");
  }

  JpegHeader header_;
  bool has_exif_ = false;
  bool has_density_ = false;
};

}  // namespace

std::optional<JpegHeader> read_plain_jpeg_header(const ReadAt& read_at) {
  constexpr int kMostSegments = 256;
  if (!read_at(0, 2).starts_with("\xff\xd8"sv)) return std::nullopt;
  HeaderParser parser;
  std::size_t offset_bytes = 2;
  for (int segment = 0; segment < kMostSegments; ++segment) {
    const std::string_view bytes = read_at(offset_bytes, 4 + HeaderParser::kStartBytes);
    if (bytes.size() < 4 || byte_at(bytes, 0) != 0xff || word_at(bytes, 2) < 2) break;
    const std::size_t size_bytes = word_at(bytes, 2) - 2;
    const std::size_t start_bytes = std::min(size_bytes, HeaderParser::kStartBytes);
    if (bytes.size() < 4 + start_bytes) break;
    if (byte_at(bytes, 1) == kScan)
      return start_bytes == size_bytes ? parser.result() : std::nullopt;
    if (!parser.take(byte_at(bytes, 1), bytes.substr(4, start_bytes), size_bytes)) break;
    offset_bytes += 4 + size_bytes;
  }
  return std::nullopt;
}

}  // namespace stoker::python
