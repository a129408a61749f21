#include "server/ops/checks.h"

#include <cmath>

#include "common/fail.h"

namespace stoker::ops {

void fail_range(std::string_view what, double value, double low, double high) {
  fail<ConfigError>("{} is {}, but must be from {} to {}", what, value, low, high);
}

void check_interval(std::string_view what, double min, double max, double low, double high) {
  if (std::isnan(min + max) || min > max || min < low || max > high) {
    fail<ConfigError>("{} is ({}, {}), but must be a (min, max) within {} and {}", what, min, max,
                      low, high);
  }
}

void check_interval(std::string_view what, const proto::Interval& interval, double low,
                    double high) {
  check_interval(what, interval.min(), interval.max(), low, high);
}

void check_count(std::string_view what, int values, const Shape& image) {
  if (values <= 1 || values == image.channels) return;
  fail<ConfigError>("{} has {} values, but the images have {} channel(s)", what, values,
                    image.channels);
}

void check_fill(std::string_view what, std::span<const int> levels, const Shape& image) {
  check_count(what, static_cast<int>(levels.size()), image);
  for (const int level : levels) check_range(what, level, 0, 255);
}

void check_kernel(const proto::Size& kernel) {
  for (const int side : {kernel.width(), kernel.height()}) {
    check_range("GaussianBlur's kernel_size", side, 1, kMaxSide);
    if (side % 2 == 0) fail<ConfigError>("GaussianBlur's kernel_size is {}, but must be odd", side);
  }
}

Shape checked_resize(const Shape& before, std::int64_t width, std::int64_t height) {
  // Between a resize's two passes, the image may have the new width and the old height.
  if (width < 1 || height < 1 || width > kMaxResultSide || height > kMaxResultSide ||
      width * std::max<std::int64_t>(height, before.height) > kMaxPixels) {
    fail<ConfigError>("cannot turn {} x {} pixels into {} x {}: an image has from 1 to {}",
                      before.height, before.width, height, width, kMaxPixels);
  }
  return {static_cast<int>(width), static_cast<int>(height), before.channels};
}

}  // namespace stoker::ops
