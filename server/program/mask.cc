#include "server/program/mask.h"

#include <unordered_map>
#include <utility>

#include "common/fail.h"
#include "server/codec/decode.h"
#include "server/codec/orientation.h"
#include "server/system/sample_stats.h"

namespace stoker::program {
namespace {

/// Separate from SourceImage's scratch memory, which holds the image meanwhile.
struct MaskScratch {
  Buffer decoded;
  Buffer stored;
  Buffer upright;
  Buffer classes;
};

thread_local MaskScratch mask_scratch;

bool fits_byte(std::int32_t value) { return value >= 0 && value <= 255; }

/// A colour is 0xRRGGBB.
template <int kChannels>
std::int32_t value_at(const ImageView& image, std::int64_t pixel) {
  std::uint32_t value = 0;
  for (int channel = 0; channel < kChannels; ++channel) {
    value |= std::uint32_t{image.plane(channel)[pixel]}
             << 8 * (kChannels == 3 ? 2 - channel : channel);
  }
  return static_cast<std::int32_t>(value);
}

std::string color_text(std::int32_t color) {
  return fmt::format("({}, {}, {})", color >> 16, color >> 8 & 255, color & 255);
}

class ClassMap {
 public:
  ClassMap(const proto::MaskValues& values, bool is_jpeg)
      : are_colors_(values.are_colors()), is_jpeg_(is_jpeg) {
    for (int i = 0; i < values.stored_size(); ++i) classes_[values.stored(i)] = values.classes(i);
  }

  template <int kChannels>
  void apply(const ImageView stored, const PackedImage out) const {
    // Masks are runs of one value, so few pixels are looked up.
    for (std::int64_t at = 0, end = 0; at < stored.shape.pixels(); at = end) {
      const std::int32_t value = value_at<kChannels>(stored, at);
      while (end < stored.shape.pixels() && value_at<kChannels>(stored, end) == value) ++end;
      const auto number = static_cast<std::uint32_t>(class_of(value));
      for (int channel = 0; channel < out.shape.channels; ++channel) {
        std::memset(out.plane(channel) + at, static_cast<std::uint8_t>(number >> 8 * channel),
                    end - at);
      }
    }
  }

 private:
  std::int32_t class_of(std::int32_t value) const {
    if (classes_.empty()) return value;
    const auto found = classes_.find(value);
    if (found != classes_.end()) return found->second;
    fail<SampleError>(
        "it has the {}, which mask_values lacks; {}",
        are_colors_ ? "colour " + color_text(value) : fmt::format("value {}", value),
        is_jpeg_ ? "JPEG blurs a mask's values, so map all of them, or use PNG" : "add that");
  }

  bool are_colors_;
  bool is_jpeg_;
  std::unordered_map<std::int32_t, std::int32_t> classes_;
};

ImageView stored_values(Bytes file, bool as_colors) {
  if (as_colors) {
    const auto reader = codec::open_image(file, 3, mask_scratch.decoded);
    const ImageView colors = copy_whole(*reader, mask_scratch.stored);
    reader->check_rest();
    return colors;
  }
  const ImageView mask = codec::decode_mask(file, mask_scratch.decoded, mask_scratch.stored);
  if (mask.shape.channels != 3) return mask;
  std::int64_t pixel = 0;
  while (value_at<3>(mask, pixel) == mask.data[pixel] * 0x010101) ++pixel;
  fail<SampleError>("it holds colours, not class numbers; pass mask_values={{{}: 1, ...}}",
                    color_text(value_at<3>(mask, pixel)));
}

ImageView upright(const ImageView& mask, Bytes file, const MaskRequest& request) {
  if (!request.image_orientation) return mask;
  int orientation = codec::orientation_of(file);
  if (orientation == codec::kUpright) {
    orientation = *request.image_orientation;
    if (orientation >= codec::kFirstSideways && mask.shape.width != request.image.height)
      return mask;
  }
  if (orientation == codec::kUpright) return mask;
  return codec::turn_upright(mask, orientation, mask_scratch.upright);
}

}  // namespace

ImageView read_mask(Bytes file, const MaskRequest& request) {
  const system::StageTimer timer(system::Stage::kDecode);
  const ImageView stored = upright(stored_values(file, request.values.are_colors()), file, request);
  mask_scratch.decoded.trim();
  const auto [width, height, channels] = stored.shape;
  if (width != request.image.width || height != request.image.height) {
    fail<SampleError>("it is {} x {}, and the image {} x {}", height, width, request.image.height,
                      request.image.width);
  }
  const auto& classes = request.values.classes();
  if (classes.empty() && (channels == 4 || fits_byte(request.fill))) return stored;

  const bool is_narrow = fits_byte(request.fill) && std::ranges::all_of(classes, fits_byte);
  const PackedImage out = PackedImage::in(mask_scratch.classes, {width, height, is_narrow ? 1 : 4});
  const ClassMap map(request.values, codec::is_jpeg(file));
  if (channels == 1) map.apply<1>(stored, out);
  if (channels == 3) map.apply<3>(stored, out);
  if (channels == 4) map.apply<4>(stored, out);
  return out.view();
}

bool is_black_and_white(const ImageView& mask) {
  if (mask.shape.channels != 1) return false;
  std::uint8_t seen = 0;
  for (int y = 0; y < mask.shape.height; ++y) {
    std::uint8_t others = 0;
    for (const std::uint8_t level : Bytes(mask.row(0, y), mask.shape.width)) {
      seen |= level;
      others |= static_cast<std::uint8_t>(level + 1) & 0xfe;
    }
    if (others != 0) return false;
  }
  return seen != 0;
}

std::set<std::int32_t> classes_in(const ImageView& mask) {
  constexpr std::size_t kMaxClasses = 1024;
  std::set<std::int32_t> classes;
  std::optional<std::int32_t> last;
  for (std::int64_t pixel = 0; pixel < mask.shape.pixels(); ++pixel) {
    const std::int32_t value =
        mask.shape.channels == 1 ? mask.data[pixel] : value_at<4>(mask, pixel);
    if (value == std::exchange(last, value)) continue;
    classes.insert(value);
    if (classes.size() == kMaxClasses) break;
  }
  return classes;
}

void widen_classes(const ImageView& mask, std::int64_t* out) {
  const ImageView own = mask;
  const std::int64_t pixels = own.shape.pixels();
  if (own.shape.channels == 1) return void(std::copy_n(own.data, pixels, out));
  for (std::int64_t pixel = 0; pixel < pixels; ++pixel) out[pixel] = value_at<4>(own, pixel);
}

}  // namespace stoker::program
