#pragma once

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "server/image/image.h"

namespace stoker::ops {

/// As [row][column][channel].
using Levels = std::vector<int>;

inline Levels levels_of(const ImageView& image) {
  Levels levels;
  for (int y = 0; y < image.shape.height; ++y) {
    for (int x = 0; x < image.shape.width; ++x) {
      for (int channel = 0; channel < image.shape.channels; ++channel) {
        levels.push_back(image.row(channel, y)[x]);
      }
    }
  }
  return levels;
}

class Augment : public testing::Test {
 protected:
  int up_to(int most) { return 1 + static_cast<int>(random_() % most); }
  double between(double low, double high) {
    return std::uniform_real_distribution(low, high)(random_);
  }

  ImageView noise(int most) {
    const auto image = PackedImage::in(buffer_, {up_to(most), up_to(most), up_to(2) == 1 ? 1 : 3});
    // Extremes make bicubic overshoot.
    const bool is_harsh = up_to(2) == 1;
    for (std::size_t i = 0; i < image.shape.size_bytes(); ++i) {
      image.data[i] = is_harsh ? -(random_() % 2) : random_();
    }
    return image.view();
  }

  Span part_of(int size) {
    const int length = up_to(size);
    return {up_to(size - length + 1) - 1, length};
  }
  Box box_in(const Shape& shape) { return {part_of(shape.width), part_of(shape.height)}; }

  std::mt19937 random_{1};
  Buffer buffer_;
};

}  // namespace stoker::ops
