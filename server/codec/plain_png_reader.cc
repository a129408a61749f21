// PNG files of eight bits, not interlaced. libdeflate inflates them in one call, and filters are
// undone only as far as the window needs. Any verdict on a flawed file is left to libpng.

#include <endian.h>
#include <libdeflate.h>

#include <vector>

#include "server/codec/libpng.h"
#include "server/codec/png_filters.h"
#include "server/image/color.h"

namespace stoker::codec {
namespace {

/// The contents of the IDAT chunks from that one on. Empty if one is cut short.
Bytes joined_chunks(Bytes rest, Buffer& memory) {
  constexpr std::size_t kHeadBytes = 8;
  constexpr std::size_t kSumBytes = 4;
  std::uint8_t* const start = memory.resize(rest.size());
  std::uint8_t* out = start;
  while (rest.size() >= kHeadBytes && text_of(rest).substr(4, 4) == "IDAT") {
    std::uint32_t stored_size = 0;
    std::memcpy(&stored_size, rest.data(), sizeof stored_size);
    const std::size_t size_bytes = be32toh(stored_size);
    if (rest.size() < kHeadBytes + size_bytes + kSumBytes) return {};
    out = std::copy_n(&rest[kHeadBytes], size_bytes, out);
    rest = rest.subspan(kHeadBytes + size_bytes + kSumBytes);
  }
  return {start, out};
}

bool inflate_exactly(Bytes chunks, std::span<std::uint8_t> out) {
  thread_local Buffer joined;
  thread_local const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)>
      inflater(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  const Bytes in = joined_chunks(chunks, joined);
  const bool is_whole =
      inflater && libdeflate_zlib_decompress(inflater.get(), in.data(), in.size(), out.data(),
                                             out.size(), nullptr) == LIBDEFLATE_SUCCESS;
  joined.trim();
  return is_whole;
}

class PlainPngReader final : public ImageReader {
 public:
  /// Each of the rows starts with its filter. The palette is empty, or has 256 colours.
  PlainPngReader(const Shape& shape, const InterleavedView& rows, std::vector<Color> palette)
      : shape_(shape), filtered_(rows), palette_(std::move(palette)) {}

  Shape shape() const override { return shape_; }

  void select(const Box& window) override {
    columns_ = window.x;
    const std::size_t size_bytes = std::size_t{1} * columns_.end() * filtered_.pixel_bytes;
    for (Buffer& row : rows_) std::memset(row.resize(size_bytes), 0, size_bytes);
    if (!palette_.empty()) colors_.resize(rgba_bytes({columns_.size, 1}));
    // From the last row that does not draw on the one above.
    for (next_ = window.y.begin; next_ > 0 && filter_of(next_) > PngFilter::kSub;) --next_;
    while (next_ < window.y.begin) next_row();
  }

  ImageView next_rows(int count) override {
    const PackedImage strip = PackedImage::in(planes_, {columns_.size, count, shape_.channels});
    for (int y = 0; y < count; ++y) {
      InterleavedView row = next_row().from(columns_.begin, 0);
      if (!palette_.empty()) {
        std::transform(row.data, row.data + columns_.size, reinterpret_cast<Color*>(colors_.data()),
                       [&](std::uint8_t index) { return palette_[index]; });
        row = {colors_.data()};
      }
      split_channels(row, strip, {y, 1});
    }
    return strip.view();
  }

 private:
  PngFilter filter_of(int y) const { return PngFilter{*filtered_.from(0, y).data}; }

  InterleavedView next_row() {
    std::swap(rows_[0], rows_[1]);
    unfilter_row(filter_of(next_), filtered_.from(0, next_).data + 1, rows_[1].data(),
                 filtered_.pixel_bytes, std::ptrdiff_t{columns_.end()} * filtered_.pixel_bytes,
                 rows_[0].data());
    ++next_;
    return {rows_[0].data(), 0, filtered_.pixel_bytes};
  }

  Shape shape_;
  InterleavedView filtered_;
  std::vector<Color> palette_;
  Span columns_;
  int next_ = 0;
  /// The last row that was unfiltered, and the one before it.
  std::array<Buffer, 2> rows_;
  Buffer colors_;
  Buffer planes_;
};

}  // namespace

std::unique_ptr<ImageReader> open_plain_png(Bytes file, int channels, Reading reading,
                                            Buffer& scratch) {
  Png header(file);
  Shape shape = header.read_header();
  shape.channels = channels;
  if (png_get_bit_depth(header.png, header.info) != 8 ||
      png_get_interlace_type(header.png, header.info) != PNG_INTERLACE_NONE ||
      (channels == 4 && png_get_valid(header.png, header.info, PNG_INFO_tRNS) != 0)) {
    return nullptr;
  }
  const int pixel_bytes = png_get_channels(header.png, header.info);
  const std::ptrdiff_t stride_bytes = 1 + std::ptrdiff_t{shape.width} * pixel_bytes;
  const std::size_t size_bytes = stride_bytes * shape.height;
  // libpng has read the first chunk's length and name.
  if (!inflate_exactly(file.last(header.unread_bytes() + 8),
                       {scratch.resize(size_bytes), size_bytes})) {
    return nullptr;
  }
  const InterleavedView rows{scratch.data(), stride_bytes, pixel_bytes};
  for (int y = 0; y < shape.height; ++y) {
    if (PngFilter{*rows.from(0, y).data} > PngFilter::kPaeth) return nullptr;
  }

  std::vector<Color> palette;
  if (png_get_color_type(header.png, header.info) == PNG_COLOR_TYPE_PALETTE &&
      reading == Reading::kColors) {
    png_colorp colors = nullptr;
    int count = 0;
    png_get_PLTE(header.png, header.info, &colors, &count);
    palette.assign(256, {0, 0, 0, 255});
    for (int i = 0; i < count; ++i)
      palette[i] = {colors[i].red, colors[i].green, colors[i].blue, 255};
  }
  return std::make_unique<PlainPngReader>(shape, rows, std::move(palette));
}

}  // namespace stoker::codec
