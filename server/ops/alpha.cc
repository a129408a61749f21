#include "server/ops/alpha.h"

namespace stoker::ops {
namespace {

template <class Change>
void change_translucent_colors(Canvas& canvas, const Change& change) {
  std::uint8_t* const pixels = canvas.pixels();
  const std::uint8_t* const end = pixels + canvas.shape().size_bytes();
  for (std::uint8_t* pixel = pixels; pixel < end; pixel += 4) {
    const int alpha = pixel[3];
    if (alpha == 255) continue;
    for (int channel = 0; channel < 3; ++channel) pixel[channel] = change(pixel[channel], alpha);
  }
}

}  // namespace

void set_alpha_channel(Canvas& canvas, bool has_alpha) {
  const Shape shape{canvas.shape().width, canvas.shape().height, has_alpha ? 4 : 3};
  canvas.redraw(shape, [&](const ImageView& image, std::uint8_t* out) {
    std::memcpy(out, image.data, shape.size_bytes());
    for (std::size_t i = 3; has_alpha && i < shape.size_bytes(); i += 4) out[i] = 255;
  });
}

void multiply_by_alpha(Canvas& canvas) {
  change_translucent_colors(canvas,
                            [](int level, int alpha) { return (level * alpha + 127) / 255; });
}

void divide_by_alpha(Canvas& canvas) {
  change_translucent_colors(canvas, [](int level, int alpha) {
    return alpha == 0 ? level : std::min(255 * level / alpha, 255);
  });
}

}  // namespace stoker::ops
