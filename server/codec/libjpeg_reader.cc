#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>

#include <jerror.h>
#include <jpeglib.h>

#include "common/fail.h"
#include "server/codec/formats.h"
#include "server/image/color.h"
#include "server/system/memory_claim.h"

namespace stoker::codec {
namespace {

constexpr int kMaxScans = 500;
/// Fancy upsampling treats a window's edge as the image's, which alters this many pixels.
constexpr int kCropMargin = 2;

/// libjpeg-turbo over bytes in memory. As in Pillow, warnings are ignored and missing data is not.
class Decompressor {
 public:
  explicit Decompressor(Bytes file) {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.error_exit = [](j_common_ptr common) {
      common->err->format_message(common, of(common).message_.data());
      of(common).escape(of(common).message_.data());
    };
    errors_.emit_message = [](j_common_ptr, int) {};
    call([&] { jpeg_create_decompress(&info); });

    source_.next_input_byte = file.data();
    source_.bytes_in_buffer = file.size();
    source_.init_source = source_.term_source = [](j_decompress_ptr) {};
    source_.resync_to_restart = jpeg_resync_to_restart;
    source_.fill_input_buffer = [](j_decompress_ptr info) -> boolean {
      // Once every row is out, a missing end marker loses nothing.
      const bool complete = info->output_height > 0 && info->output_scanline >= info->output_height;
      if (!complete) of(info).escape("the JPEG is truncated");
      return FALSE;
    };
    source_.skip_input_data = [](j_decompress_ptr info, long count) {
      const auto skipped = std::min<std::size_t>(std::max(count, 0L), info->src->bytes_in_buffer);
      info->src->next_input_byte += skipped;
      info->src->bytes_in_buffer -= skipped;
    };
    info.src = &source_;

    progress_.progress_monitor = [](j_common_ptr common) {
      if (of(common).info.input_scan_number > kMaxScans) {
        of(common).escape("the JPEG is over the limit of 500 scans");
      }
    };
    info.progress = &progress_;
  }
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  ~Decompressor() { jpeg_destroy_decompress(&info); }

  /// Runs library calls. An error jumps out of `calls`, which must hold nothing with a destructor.
  template <class Calls>
  void call(const Calls& calls) {
    if (setjmp(escape_) != 0) throw SampleError(cause_);
    calls();
  }

  jpeg_decompress_struct info{};

 private:
  template <class Info>
  static Decompressor& of(Info* info) {
    return *static_cast<Decompressor*>(info->client_data);
  }

  [[noreturn]] void escape(const char* cause) {
    cause_ = cause;
    std::longjmp(escape_, 1);
  }

  jpeg_error_mgr errors_{};
  jpeg_source_mgr source_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
  const char* cause_ = "";
};

class LibjpegReader final : public ImageReader {
 public:
  LibjpegReader(Bytes file, int channels, Buffer& scratch) : jpeg_(file), scratch_(scratch) {
    jpeg_.call([&] { jpeg_read_header(&info_, TRUE); });
    shape_ = checked_shape(info_.image_width, info_.image_height);
    shape_.channels = channels;
    if (info_.num_components == 4) {
      info_.out_color_space = JCS_CMYK;
    } else if (info_.num_components != 1 || channels != 1) {
      // Pillow's gray comes from RGB, and is not quite the file's luma.
      info_.out_color_space = JCS_EXT_RGBX;
    }
  }

  Shape shape() const override { return shape_; }

  void select(const Box& window) override {
    {
      const system::MemoryClaim claim(coefficient_bytes(), system::MemoryClaim::kForSample);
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
    const std::size_t pixels = std::size_t{info_.output_width} * count;
    if (info_.out_color_space == JCS_CMYK) inverted_cmyk_to_rgbx(rows, pixels);
    if (shape_.channels == 1 && info_.output_components == 4) rgbx_to_gray(rows, pixels);
    return packed_view(rows, {static_cast<int>(info_.output_width), count, shape_.channels})
        .crop({columns_, {0, count}});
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
  /// A file of several scans is held whole before its first row comes out.
  std::size_t coefficient_bytes() {
    std::size_t blocks = 0;
    if (jpeg_has_multiple_scans(&info_) == FALSE) return 0;
    for (const jpeg_component_info& component : std::span(info_.comp_info, info_.num_components)) {
      blocks += std::size_t{component.width_in_blocks} * component.height_in_blocks;
    }
    return blocks * sizeof(JBLOCK);
  }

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
  Shape shape_;
  /// The window, within the columns that the library yields.
  Span columns_;
};

}  // namespace

std::unique_ptr<ImageReader> open_jpeg(Bytes file, int channels, Buffer& scratch) {
  return std::make_unique<LibjpegReader>(file, channels, scratch);
}

}  // namespace stoker::codec
