#pragma once

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>

#include <jerror.h>
#include <jpeglib.h>

#include "server/image/image.h"
#include "stoker/error.h"

namespace stoker::codec {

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
    errors_.emit_message = [](j_common_ptr common, int level) {
      if (level < 0) ++common->err->num_warnings;
    };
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

  bool has_warned() const { return errors_.num_warnings > 0; }

  /// Of the whole image, once the header has been read.
  std::size_t coefficient_bytes() const {
    std::size_t blocks = 0;
    for (const jpeg_component_info& component : std::span(info.comp_info, info.num_components)) {
      blocks += std::size_t{component.width_in_blocks} * component.height_in_blocks;
    }
    return blocks * sizeof(JBLOCK);
  }

  jpeg_decompress_struct info{};

 private:
  static constexpr int kMaxScans = 500;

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

}  // namespace stoker::codec
