#pragma once

#include <png.h>

#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <new>

#include "server/codec/formats.h"
#include "stoker/error.h"

namespace stoker::codec {

/// libpng over bytes in memory.
class Png {
 public:
  explicit Png(Bytes file)
      : png(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error,
                                   [](png_structp, png_const_charp) {})),
        info(png_create_info_struct(png)),
        unread_(file) {
    if (info == nullptr) throw std::bad_alloc();
    png_set_read_fn(png, this, [](png_structp png, png_bytep out, std::size_t count) {
      Bytes& unread = static_cast<Png*>(png_get_io_ptr(png))->unread_;
      if (count > unread.size()) png_error(png, "the PNG is truncated");
      std::memcpy(out, unread.data(), count);
      unread = unread.subspan(count);
    });
  }
  Png(const Png&) = delete;
  Png& operator=(const Png&) = delete;
  ~Png() { png_destroy_read_struct(&png, &info, nullptr); }

  /// Runs library calls. An error jumps out of `calls`, which must hold nothing with a destructor.
  template <class Calls>
  void call(const Calls& calls) {
    if (setjmp(png_jmpbuf(png)) != 0) throw SampleError(message_.data());
    calls();
  }

  /// Reads up to the first chunk of pixels. The result has three channels.
  Shape read_header() {
    call([&] {
      // Gamma, profiles and text never change Pillow's pixels.
      png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
      png_read_info(png, info);
      // Pillow checks the sums of the chunks before the pixels, and no others.
      png_set_crc_action(png, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);
    });
    return checked_shape(png_get_image_width(png, info), png_get_image_height(png, info));
  }
  std::size_t unread_bytes() const { return unread_.size(); }

  png_structp png;
  png_infop info;

 private:
  static void on_error(png_structp png, png_const_charp cause) {
    auto& message = static_cast<Png*>(png_get_error_ptr(png))->message_;
    std::snprintf(message.data(), message.size(), "%s", cause);
    png_longjmp(png, 1);
  }

  Bytes unread_;
  std::array<char, 200> message_{};
};

}  // namespace stoker::codec
