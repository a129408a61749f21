// libtiff's own conversion to RGB multiplies by alpha and scales deep samples, and Pillow does
// neither. So the library only unpacks strips and tiles.

#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>

#include "common/fail.h"
#include "server/codec/formats.h"
#include "server/codec/orientation.h"
#include "server/image/color.h"
#include "server/system/sample_stats.h"

namespace stoker::codec {
namespace {

constexpr std::int64_t kMaxBlockBytes = std::int64_t{1} << 31;

thread_local std::array<char, 200> last_error{};

/// libtiff over bytes in memory.
class Tiff {
 public:
  explicit Tiff(Bytes file) : file_(file) {
    [[maybe_unused]] static const bool is_quiet = [] {
      TIFFSetWarningHandler(nullptr);
      TIFFSetErrorHandler([](const char*, const char* format, va_list arguments) {
        std::vsnprintf(last_error.data(), last_error.size(), format, arguments);
      });
      return true;
    }();
    last_error[0] = '\0';
    handle_.reset(TIFFClientOpen(
        "the file", "rm", this, read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; },
        seek, [](thandle_t) { return 0; },
        [](thandle_t self) -> toff_t { return of(self).file_.size(); }, nullptr, nullptr));
    if (!handle_) fail_damaged();
  }

  TIFF* get() const { return handle_.get(); }

  template <class Value>
  Value field(ttag_t tag, Value value = 0) const {
    TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }

  [[noreturn]] static void fail_damaged() {
    fail<SampleError>("the TIFF is truncated or damaged: {}", last_error.data());
  }

 private:
  static Tiff& of(thandle_t self) { return *static_cast<Tiff*>(self); }

  static tmsize_t read(thandle_t handle, void* out, tmsize_t wanted) {
    Tiff& self = of(handle);
    const Bytes rest = self.file_.subspan(std::min<std::size_t>(self.at_, self.file_.size()));
    const tmsize_t count = std::min<tmsize_t>(wanted, std::ssize(rest));
    std::memcpy(out, rest.data(), count);
    self.at_ += count;
    return count;
  }

  static toff_t seek(thandle_t handle, toff_t offset, int from) {
    Tiff& self = of(handle);
    return self.at_ = offset + (from == SEEK_SET   ? 0
                                : from == SEEK_CUR ? self.at_
                                                   : self.file_.size());
  }

  Bytes file_;
  toff_t at_ = 0;
  std::unique_ptr<TIFF, void (*)(TIFF*)> handle_{nullptr, TIFFClose};
};

/// What the samples of a pixel mean.
class PixelFormat {
 public:
  PixelFormat(const Tiff& tiff, Reading reading)
      : bits(tiff.field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE)),
        samples(tiff.field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL)),
        reading_(reading),
        space_(tiff.field<std::uint16_t>(TIFFTAG_PHOTOMETRIC)),
        format_(tiff.field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT)) {
    if (space_ == PHOTOMETRIC_YCBCR &&
        tiff.field<std::uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG) {
      TIFFSetField(tiff.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
      space_ = PHOTOMETRIC_RGB;
    }
    const bool is_color = space_ == PHOTOMETRIC_RGB || space_ == PHOTOMETRIC_SEPARATED;
    used = !is_color ? 1 : space_ == PHOTOMETRIC_RGB ? 3 : 4;
    if (!is_known(is_color) || samples < used) {
      fail<SampleError>(
          "TIFF of colour space {} with {} {}-bit sample(s) of format {} is not read; save it as "
          "8-bit RGB",
          space_, samples, bits, format_);
    }
    if (is_color && bits == 16 && reading == Reading::kIndices) fail_on_deep_colors();
    std::uint16_t extras = 0;
    const std::uint16_t* kinds = nullptr;
    TIFFGetFieldDefaulted(tiff.get(), TIFFTAG_EXTRASAMPLES, &extras, &kinds);
    if (used == 3 && samples > 3 && extras > 0 && kinds[0] == EXTRASAMPLE_ASSOCALPHA) used = 4;
    if (!is_color && bits <= 8) make_palette(tiff);
  }

  bool is_deep_gray() const { return used == 1 && bits > 8; }

  void put_sample(const std::uint8_t* row, std::size_t index, int channel, Color& pixel) const {
    if (is_deep_gray()) return put_deep_level(deep_level(row, index), reading_, pixel.data());
    pixel[channel] =
        bits == 16 ? sample_at<std::uint16_t>(row, index) >> 8 : packed_sample(row, index, bits);
  }

  /// Turns pixels that hold their samples into RGB.
  void convert(std::span<Color> pixels) const {
    if (is_deep_gray()) return;
    for (Color& pixel : pixels) {
      if (used == 1) {
        pixel = palette_[pixel[0]];
      } else if (space_ == PHOTOMETRIC_SEPARATED) {
        for (std::uint8_t& ink : pixel) ink = ~ink;
        inverted_cmyk_to_rgbx(pixel.data(), 1);
      } else if (const int alpha = pixel[3]; used == 4) {
        for (std::uint8_t& level : pixel)
          level = alpha == 0 ? 0 : std::min(level * 255 / alpha, 255);
      }
    }
  }

  const int bits;
  const int samples;
  /// The first so many samples decide the colour.
  int used = 1;

 private:
  bool is_known(bool is_color) const {
    const bool is_gray = space_ == PHOTOMETRIC_MINISBLACK && (bits < 32 || samples == 1);
    if (format_ == SAMPLEFORMAT_IEEEFP) {
      return bits == 32 && samples == 1 && space_ <= PHOTOMETRIC_MINISBLACK;
    }
    if (format_ == SAMPLEFORMAT_INT) return is_gray && (bits == 8 || bits == 16 || bits == 32);
    if (format_ != SAMPLEFORMAT_UINT) return false;
    if (is_color) return bits == 8 || bits == 16;
    if (bits == 16) return space_ <= PHOTOMETRIC_MINISBLACK;
    if (bits == 32) return is_gray;
    return space_ <= PHOTOMETRIC_PALETTE && bits != 0 && 8 % bits == 0;
  }

  template <class Sample>
  static Sample sample_at(const std::uint8_t* row, std::size_t index) {
    Sample sample{};
    std::memcpy(&sample, row + index * sizeof sample, sizeof sample);
    return sample;
  }

  std::int32_t deep_level(const std::uint8_t* row, std::size_t index) const {
    if (format_ == SAMPLEFORMAT_IEEEFP) return whole_level(sample_at<float>(row, index));
    if (bits == 32) return sample_at<std::int32_t>(row, index);
    if (format_ == SAMPLEFORMAT_INT) return sample_at<std::int16_t>(row, index);
    return sample_at<std::uint16_t>(row, index);
  }

  std::int32_t whole_level(float level) const {
    constexpr float kLargest = 1 << 30;
    const auto whole =
        std::isnan(level) ? 0 : static_cast<std::int32_t>(std::clamp(level, -kLargest, kLargest));
    if (static_cast<float>(whole) == level) return whole;
    if (reading_ == Reading::kIndices) fail<SampleError>("{} is no class number", level);
    // An image from 0 to 1 turns black.
    if (whole == 0) system::thread_stats.has_clamped_levels = true;
    return whole;
  }

  void make_palette(const Tiff& tiff) {
    std::array<const std::uint16_t*, 3> maps{};
    if (space_ == PHOTOMETRIC_PALETTE &&
        TIFFGetField(tiff.get(), TIFFTAG_COLORMAP, maps.data(), &maps[1], &maps[2]) == 0) {
      throw SampleError("the TIFF lacks its palette");
    }
    const int most = (1 << bits) - 1;
    for (int i = 0; i <= most; ++i) {
      const int level = space_ == PHOTOMETRIC_MINISWHITE ? most - i : i;
      palette_[i].fill(reading_ == Reading::kIndices ? level : level * 255 / most);
      for (int channel = 0; channel < 3 && maps[0] != nullptr && reading_ == Reading::kColors;
           ++channel) {
        palette_[i][channel] = maps[channel][i] >> 8;
      }
    }
  }

  Reading reading_;
  int space_;
  int format_;
  std::array<Color, 256> palette_{};
};

/// Puts each pixel's used samples into its four bytes.
void unpack(const Tiff& tiff, const PixelFormat& format, const Shape& shape, Color* pixels) {
  TIFF* const handle = tiff.get();
  const bool is_tiled = TIFFIsTiled(handle) != 0;
  const std::int64_t across = is_tiled ? tiff.field<std::uint32_t>(TIFFTAG_TILEWIDTH) : shape.width;
  const std::int64_t down =
      tiff.field<std::uint32_t>(is_tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP);
  const bool is_planar = tiff.field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const std::int64_t step = is_planar ? 1 : format.samples;
  const std::int64_t row_bytes = (across * step * format.bits + 7) / 8;
  const std::int64_t block_bytes = is_tiled ? TIFFTileSize(handle) : TIFFStripSize(handle);
  if (across < 1 || down < 1 || block_bytes < 1 || block_bytes > kMaxBlockBytes)
    Tiff::fail_damaged();
  Buffer block;
  block.resize(block_bytes);

  const auto unpack_block = [&](std::int64_t left, std::int64_t top, int plane) {
    const std::int64_t rows = std::min(down, shape.height - top);
    const std::int64_t got =
        is_tiled ? TIFFReadEncodedTile(handle, TIFFComputeTile(handle, left, top, 0, plane),
                                       block.data(), block_bytes)
                 : TIFFReadEncodedStrip(handle, TIFFComputeStrip(handle, top, plane), block.data(),
                                        block_bytes);
    if (got / row_bytes < rows) Tiff::fail_damaged();
    for (std::int64_t y = 0; y < rows; ++y) {
      for (std::int64_t x = 0; x < std::min(across, shape.width - left); ++x) {
        for (int i = 0; i < (is_planar ? 1 : format.used); ++i) {
          format.put_sample(block.data() + y * row_bytes, x * step + i, plane + i,
                            pixels[(top + y) * shape.width + left + x]);
        }
      }
    }
  };
  for (int plane = 0; plane < (is_planar ? format.used : 1); ++plane) {
    for (std::int64_t top = 0; top < shape.height; top += down) {
      for (std::int64_t left = 0; left < shape.width; left += across)
        unpack_block(left, top, plane);
    }
  }
}

}  // namespace

Shape decode_tiff(Bytes file, Reading reading, Buffer& out) {
  const Tiff tiff(file);
  Shape shape = checked_shape(tiff.field<std::uint32_t>(TIFFTAG_IMAGEWIDTH),
                              tiff.field<std::uint32_t>(TIFFTAG_IMAGELENGTH));
  const PixelFormat format(tiff, reading);
  if (format.is_deep_gray()) shape = deep_shape(shape, reading);
  auto* pixels = reinterpret_cast<Color*>(out.resize(rgba_bytes(shape)));
  unpack(tiff, format, shape, pixels);
  format.convert({pixels, pixels + shape.pixels()});

  // In this format alone, Pillow always follows the orientation.
  const int orientation = tiff.field<std::uint16_t>(TIFFTAG_ORIENTATION);
  if (orientation == kUpright) return shape;
  Buffer stored;
  Buffer turned;
  const PackedImage planes = PackedImage::in(stored, shape);
  split_channels({out.data(), std::ptrdiff_t{4} * shape.width}, planes);
  const ImageView upright = turn_upright(planes.view(), orientation, turned);
  for (int y = 0; y < upright.shape.height; ++y) {
    join_channels(upright, y, out.data() + std::ptrdiff_t{4} * y * upright.shape.width);
  }
  return upright.shape;
}

}  // namespace stoker::codec
