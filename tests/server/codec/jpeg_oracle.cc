#include "tests/server/codec/jpeg_oracle.h"

#include <algorithm>

#include "server/codec/formats.h"

namespace stoker::codec {

std::vector<std::uint8_t> read_levels(ImageReader& reader, const Box& window, int strip_rows) {
  std::vector<std::uint8_t> levels;
  reader.select(window);
  for (int left = window.y.size; left > 0; left -= strip_rows) {
    const ImageView strip = reader.next_rows(std::min(left, strip_rows));
    for (int y = 0; y < strip.shape.height; ++y) {
      for (int x = 0; x < strip.shape.width; ++x) {
        for (int channel = 0; channel < strip.shape.channels; ++channel) {
          levels.push_back(strip.row(channel, y)[x]);
        }
      }
    }
  }
  return levels;
}

std::vector<std::uint8_t> levels_by_libjpeg(Bytes file, int channels, const Box& window) {
  Buffer scratch;
  const auto library = open_jpeg(file, channels, scratch);
  library->select(library->shape().whole());
  MemoryReader whole(library->next_rows(library->shape().height));
  library->check_rest();
  return read_levels(whole, window);
}

}  // namespace stoker::codec
