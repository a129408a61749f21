#pragma once
// Checks of the arguments of operations and transforms. They throw ConfigError that names `what`.

#include <span>
#include <string_view>

#include "proto/basics.pb.h"
#include "server/image/image.h"

namespace stoker::ops {

/// Of a size, a padding or a kernel that a user names.
inline constexpr int kMaxSide = 65535;
/// Of what an operation makes.
inline constexpr int kMaxResultSide = 1 << 20;
/// For a factor or an angle.
inline constexpr double kHuge = 1e6;
inline constexpr double kTiny = 1e-6;

[[noreturn]] void fail_range(std::string_view what, double value, double low, double high);

/// NaN is outside every range.
inline void check_range(std::string_view what, double value, double low, double high) {
  if (!(value >= low && value <= high)) fail_range(what, value, low, high);
}

inline void check_interpolation(int interpolation) {
  check_range("the interpolation", interpolation, 0, proto::BICUBIC);
}

void check_interval(std::string_view what, double min, double max, double low, double high = kHuge);
void check_interval(std::string_view what, const proto::Interval& interval, double low = -kHuge,
                    double high = kHuge);
/// There may be none, one for all channels, or one for each.
void check_count(std::string_view what, int values, const Shape& image);
void check_fill(std::string_view what, std::span<const int> levels, const Shape& image);
void check_kernel(const proto::Size& kernel);
/// The shape of a resized or padded image, if that is neither empty nor huge.
Shape checked_resize(const Shape& before, std::int64_t width, std::int64_t height);

}  // namespace stoker::ops
