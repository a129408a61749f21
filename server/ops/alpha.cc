#include "server/ops/alpha.h"

namespace stoker::ops {
namespace {

template <class Change>
void change_translucent_colors(Canvas& canvas, const Change& change) {
  const PackedImage image = canvas.pixels();
  const Bytes alphas(image.plane(3), image.shape.pixels());
  for (int channel = 0; channel < 3; ++channel) {
    std::uint8_t* levels = image.plane(channel);
    for (std::size_t i = 0; i < alphas.size(); ++i) {
      if (alphas[i] != 255) levels[i] = change(levels[i], alphas[i]);
    }
  }
}

}  // namespace

void set_alpha_channel(Canvas& canvas, bool has_alpha) {
  const Shape shape{canvas.shape().width, canvas.shape().height, has_alpha ? 4 : 3};
  canvas.redraw(shape, [&](const ImageView& image, const PackedImage& out) {
    std::memcpy(out.data, image.data, 3 * shape.plane_bytes());
    if (has_alpha) std::memset(out.plane(3), 255, shape.pixels());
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
