#include <algorithm>
#include <array>

#include "server/codec/formats.h"
#include "server/codec/libjpeg.h"
#include "server/image/color.h"
#include "server/system/memory_claim.h"

namespace stoker::codec {
namespace {

/// Fancy upsampling treats a window's edge as the image's, which alters this many pixels.
constexpr int kCropMargin = 2;

class LibjpegReader final : public ImageReader {
 public:
  LibjpegReader(Bytes file, int channels, Buffer& scratch) : jpeg_(file), scratch_(scratch) {
    jpeg_.call([&] { jpeg_read_header(&info_, TRUE); });
    shape_ = checked_shape(info_.image_width, info_.image_height);
    shape_.channels = channels;
    if (info_.num_components == 4) {
      info_.out_color_space = JCS_CMYK;
    } else if (info_.num_components != 1) {
      // Pillow's gray comes from RGB, and is not quite the file's luma.
      info_.out_color_space = JCS_EXT_RGBX;
    }
  }

  Shape shape() const override { return shape_; }

  void select(const Box& window) override {
    {
      // A file of several scans is held whole before its first row comes out.
      const system::MemoryClaim claim(
          jpeg_has_multiple_scans(&info_) != FALSE ? jpeg_.coefficient_bytes() : 0,
          system::MemoryClaim::kForSample);
      jpeg_.call([&] { jpeg_start_decompress(&info_); });
    }
    JDIMENSION left = 0;
    jpeg_.call([&] {
      if (!can_seek()) return;
      left = std::max(window.x.begin - kCropMargin, 0);
      // Narrower windows switch fancy upsampling off.
      constexpr JDIMENSION kMinWidth = 8;
      left -= std::min(left, kMinWidth);
      JDIMENSION width =
          std::min<int>(window.x.end() + kCropMargin + kMinWidth, shape_.width) - left;
      jpeg_crop_scanline(&info_, &left, &width);
    });
    columns_ = {window.x.begin - static_cast<int>(left), window.x.size};
    skip_to(window.y.begin);
  }

  ImageView next_rows(int count) override {
    std::uint8_t* rows = read(count);
    const std::ptrdiff_t width = info_.output_width;
    if (info_.out_color_space == JCS_CMYK) inverted_cmyk_to_rgbx(rows, width * count);
    const InterleavedView all{rows, width * info_.output_components, info_.output_components};
    const PackedImage strip = PackedImage::in(planes_, {columns_.size, count, shape_.channels});
    split_channels(all.from(columns_.begin, 0), strip);
    return strip.view();
  }

  void check_rest() override {
    // Skipping past the last row would not look at the data, so that one is read.
    if (info_.output_scanline < info_.output_height) {
      skip_to(info_.output_height - 1);
      read(1);
    }
    jpeg_.call([&] { jpeg_finish_decompress(&info_); });
  }

 private:
  /// Cropping and skipping have had bugs with rare samplings, and alter a progressive file's
  /// block smoothing.
  bool can_seek() {
    if (jpeg_has_multiple_scans(&info_) != FALSE) return false;
    const std::span components(info_.comp_info, info_.num_components);
    const auto is_unit = [](const jpeg_component_info& component) {
      return component.h_samp_factor == 1 && component.v_samp_factor == 1;
    };
    return std::ranges::all_of(components.subspan(1), is_unit) &&
           info_.max_h_samp_factor <= (components.size() == 1 ? 1 : 2) &&
           info_.max_v_samp_factor <= info_.max_h_samp_factor;
  }

  void skip_to(JDIMENSION row) {
    jpeg_.call([&] {
      if (row > info_.output_scanline && can_seek()) {
        jpeg_skip_scanlines(&info_, row - info_.output_scanline);
      }
    });
    while (info_.output_scanline < row) read(1);
  }

  std::uint8_t* read(int count) {
    const std::size_t row_bytes = std::size_t{info_.output_width} * info_.output_components;
    std::uint8_t* rows = scratch_.resize(row_bytes * count);
    jpeg_.call([&] {
      std::array<JSAMPROW, 16> pointers{};
      for (int done = 0; done < count;) {
        const int wanted = std::min<int>(count - done, pointers.size());
        for (int i = 0; i < wanted; ++i) pointers[i] = rows + (done + i) * row_bytes;
        done += static_cast<int>(jpeg_read_scanlines(&info_, pointers.data(), wanted));
      }
    });
    return rows;
  }

  Decompressor jpeg_;
  jpeg_decompress_struct& info_ = jpeg_.info;
  Buffer& scratch_;
  Buffer planes_;
  Shape shape_;
  /// The window, within the columns that the library yields.
  Span columns_;
};

}  // namespace

std::unique_ptr<ImageReader> open_jpeg(Bytes file, int channels, Buffer& scratch) {
  return std::make_unique<LibjpegReader>(file, channels, scratch);
}

void inverted_cmyk_to_rgbx(std::uint8_t* pixels, std::size_t count) {
  for (std::uint8_t* pixel = pixels; pixel < pixels + 4 * count; pixel += 4) {
    const int white = pixel[3];
    for (int channel = 0; channel < 3; ++channel) {
      pixel[channel] = white - ((255 - pixel[channel]) * white + 127) / 255;
    }
  }
}

}  // namespace stoker::codec
