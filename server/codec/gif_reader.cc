#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <vector>

#include "common/fail.h"
#include "server/codec/formats.h"

namespace stoker::codec {
namespace {

/// giflib over bytes in memory.
class Gif {
 public:
  explicit Gif(Bytes file) : unread_(file) {
    int error = 0;
    handle_.reset(DGifOpen(this, read, &error));
    if (!handle_) fail_damaged(error);
  }
  Gif(const Gif&) = delete;
  Gif& operator=(const Gif&) = delete;

  GifFileType* get() const { return handle_.get(); }
  void check(int result) const {
    if (result == GIF_ERROR) fail_damaged(get()->Error);
  }

  /// Reads up to the first frame's pixels. Returns the index of what lies around that frame: the
  /// transparent one if there is one, as in Pillow, and not the file's background.
  int find_first_frame() const {
    int surroundings = 0;
    for (GifRecordType type{};;) {
      const int result = DGifGetRecordType(get(), &type);
      // Pillow skips stray bytes between blocks.
      if (result == GIF_ERROR && get()->Error == D_GIF_ERR_WRONG_RECORD) continue;
      check(result);
      if (type == IMAGE_DESC_RECORD_TYPE) break;
      if (type != EXTENSION_RECORD_TYPE) throw SampleError("the GIF has no frame");
      int code = 0;
      GifByteType* block = nullptr;
      check(DGifGetExtension(get(), &code, &block));
      if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr && block[0] >= 4 &&
          (block[1] & 1) != 0) {
        surroundings = block[4];
      }
      while (block != nullptr) check(DGifGetExtensionNext(get(), &block));
    }
    check(DGifGetImageDesc(get()));
    return surroundings;
  }

 private:
  [[noreturn]] static void fail_damaged(int error) {
    const char* cause = GifErrorString(error);
    fail<SampleError>("the GIF is truncated or damaged: {}", cause != nullptr ? cause : "no frame");
  }

  static int read(GifFileType* handle, GifByteType* out, int wanted) {
    Gif& gif = *static_cast<Gif*>(handle->UserData);
    Bytes& unread = gif.unread_;
    // Pillow does not miss the empty block that ends a frame's pixels.
    if (unread.empty() && wanted == 1 && !std::exchange(gif.has_ended_, true)) {
      *out = 0;
      return 1;
    }
    const std::size_t count = std::min<std::size_t>(wanted, unread.size());
    std::copy_n(unread.begin(), count, out);
    unread = unread.subspan(count);
    return static_cast<int>(count);
  }

  Bytes unread_;
  bool has_ended_ = false;
  std::unique_ptr<GifFileType, void (*)(GifFileType*)> handle_{
      nullptr, [](GifFileType* handle) { DGifCloseFile(handle, nullptr); }};
};

/// Pillow takes an image for gray if it has no palette, or one that begins 0, 1, 2.
std::array<Color, 256> colors_of(const ColorMapObject* palette, Reading reading) {
  std::array<Color, 256> grays{};
  for (int i = 0; i < 256; ++i) grays[i].fill(i);
  if (palette == nullptr || reading == Reading::kIndices) return grays;
  std::array<Color, 256> colors{};
  for (int i = 0; i < palette->ColorCount; ++i) {
    const GifColorType& color = palette->Colors[i];
    colors[i] = {color.Red, color.Green, color.Blue, color.Blue};
  }
  const bool is_gray =
      std::equal(colors.begin(), colors.begin() + palette->ColorCount, grays.begin());
  return is_gray ? grays : colors;
}

}  // namespace

Shape decode_gif(Bytes file, Reading reading, Buffer& out) {
  const Gif gif(file);
  const int surroundings = gif.find_first_frame();
  const GifImageDesc& frame = gif.get()->Image;
  checked_shape(frame.Width, frame.Height);
  const Shape shape = checked_shape(std::max(gif.get()->SWidth, frame.Left + frame.Width),
                                    std::max(gif.get()->SHeight, frame.Top + frame.Height));
  const auto colors =
      colors_of(frame.ColorMap != nullptr ? frame.ColorMap : gif.get()->SColorMap, reading);
  auto* pixels = reinterpret_cast<Color*>(out.resize(rgba_bytes(shape)));
  std::fill_n(pixels, shape.pixels(), colors[surroundings]);

  std::vector<GifPixelType> indices(frame.Width);
  const auto read_rows = [&](int first, int step) {
    for (std::int64_t y = first; y < frame.Height; y += step) {
      gif.check(DGifGetLine(gif.get(), indices.data(), frame.Width));
      std::ranges::transform(indices, pixels + (frame.Top + y) * shape.width + frame.Left,
                             [&](GifPixelType index) { return colors[index]; });
    }
  };
  read_rows(0, frame.Interlace ? 8 : 1);
  for (int step = 8; frame.Interlace && step > 1; step /= 2) read_rows(step / 2, step);
  return shape;
}

}  // namespace stoker::codec
