#include "server/codec/avif_colors.h"

#include <avif/avif.h>

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

namespace stoker::codec {
namespace {

/// In 64ths. Luma's gain is in 65,536ths of those, for a level that fills 16 bits.
struct YuvMatrix {
  int u_to_blue, u_to_green, v_to_green, v_to_red, luma_gain, luma_offset;
};

std::optional<YuvMatrix> matrix_of(const avifImage& image) {
  const bool is_full = image.yuvRange == AVIF_RANGE_FULL;
  switch (image.matrixCoefficients) {
    case AVIF_MATRIX_COEFFICIENTS_UNSPECIFIED:
    case AVIF_MATRIX_COEFFICIENTS_BT470BG:
    case AVIF_MATRIX_COEFFICIENTS_BT601:
      return is_full ? YuvMatrix{113, 22, 46, 90, 16320, 32}
                     : YuvMatrix{128, 25, 52, 102, 18997, -1160};
    case AVIF_MATRIX_COEFFICIENTS_BT709:
      return is_full ? YuvMatrix{119, 12, 30, 101, 16320, 32}
                     : YuvMatrix{128, 14, 34, 115, 18997, -1160};
    case AVIF_MATRIX_COEFFICIENTS_BT2020_NCL:
      return is_full ? YuvMatrix{120, 11, 37, 94, 16320, 32}
                     : YuvMatrix{128, 12, 42, 107, 19003, -1160};
    default:
      return std::nullopt;
  }
}

/// Gives rows of all three planes at the image's width, with `depth` bits.
class YuvRows {
 public:
  YuvRows(const avifImage& image, int depth)
      : image_(image), depth_(depth), near_(image.width), far_(image.width) {
    avifGetPixelFormatInfo(image.yuvFormat, &format_);
  }

  void read(int plane, int y, std::vector<int>& out) {
    if (plane > 0 && format_.monochrome != 0)
      return void(std::ranges::fill(out, 1 << (depth_ - 1)));
    if (plane == 0 || format_.chromaShiftX == 0) return load(plane, y, std::ssize(out), out);
    // Each pixel has three quarters of its own chroma, and one of the nearer neighbour's. At 12
    // bits it has only its own.
    const bool blends = depth_ < 12;
    const auto neighbour = [&](int at, int count) {
      return blends ? std::clamp(at / 2 + (at % 2 == 0 ? -1 : 1), 0, count - 1) : at / 2;
    };
    const int width = static_cast<int>(out.size());
    const int columns = (width + 1) / 2;
    load(plane, y >> format_.chromaShiftY, columns, near_);
    load(plane,
         format_.chromaShiftY == 0 ? y : neighbour(y, static_cast<int>(image_.height + 1) / 2),
         columns, far_);
    for (int x = 0; x < columns; ++x) near_[x] = 3 * near_[x] + far_[x];
    for (int x = 0; x < width; ++x) {
      out[x] = (3 * near_[x / 2] + near_[x == width - 1 ? x / 2 : neighbour(x, columns)] + 8) >> 4;
    }
  }

 private:
  void load(int plane, int y, std::ptrdiff_t count, std::vector<int>& out) const {
    const std::uint8_t* row = image_.yuvPlanes[plane] + std::size_t{image_.yuvRowBytes[plane]} * y;
    if (image_.depth == 8) return void(std::copy_n(row, count, out.begin()));
    const auto* deep = reinterpret_cast<const std::uint16_t*>(row);
    std::transform(deep, deep + count, out.begin(),
                   [shift = image_.depth - depth_](int level) { return level >> shift; });
  }

  const avifImage& image_;
  int depth_;
  avifPixelFormatInfo format_{};
  std::vector<int> near_;
  std::vector<int> far_;
};

/// The low bits are dropped first wherever libyuv has only an 8-bit conversion.
int working_depth(const avifImage& image, bool has_alpha) {
  const bool is_kept = image.depth == 10 ? image.yuvFormat != AVIF_PIXEL_FORMAT_YUV400
                                         : image.yuvFormat == AVIF_PIXEL_FORMAT_YUV420;
  return has_alpha && is_kept ? static_cast<int>(image.depth) : 8;
}

}  // namespace

bool convert_as_pillow(const avifImage& image, bool has_alpha, std::uint8_t* pixels) {
  const auto found = matrix_of(image);
  const bool is_plain_gray = image.yuvFormat == AVIF_PIXEL_FORMAT_YUV400 && !has_alpha;
  if (!found || is_plain_gray || image.alphaPremultiplied != 0) return false;
  const YuvMatrix matrix = *found;
  const int depth = working_depth(image, has_alpha);
  YuvRows rows(image, depth);
  std::array<std::vector<int>, 3> yuv;
  yuv.fill(std::vector<int>(image.width));
  for (int y = 0; y < static_cast<int>(image.height); ++y) {
    for (int plane = 0; plane < 3; ++plane) rows.read(plane, y, yuv[plane]);
    for (std::size_t x = 0; x < yuv[0].size(); ++x, pixels += 4) {
      const int filled = yuv[0][x] << (16 - depth) | yuv[0][x] >> (2 * depth - 16);
      const int luma = (filled * matrix.luma_gain >> 16) + matrix.luma_offset;
      const int u = (yuv[1][x] >> (depth - 8)) - 128;
      const int v = (yuv[2][x] >> (depth - 8)) - 128;
      pixels[0] = std::clamp((luma + v * matrix.v_to_red) >> 6, 0, 255);
      pixels[1] = std::clamp((luma - u * matrix.u_to_green - v * matrix.v_to_green) >> 6, 0, 255);
      pixels[2] = std::clamp((luma + u * matrix.u_to_blue) >> 6, 0, 255);
      pixels[3] = 255;
    }
  }
  return true;
}

}  // namespace stoker::codec
