#include "server/ops/erase_mix.h"

#include <vector>

#include "server/ops/finish.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/ops/erase_mix.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::ops::HWY_NAMESPACE {
namespace {

/// One channel of one line. Levels pass as they are if the result is uint8.
void load_line(const ImageView& image, const Erasure& erasure, const Finishing finishing,
               int channel, int y, float* HWY_RESTRICT values) {
  const int width = image.shape.width;
  std::copy_n(image.row(channel, y), width, values);
  if (finishing.dtype == DType::kUint8) return;
  for (int x = 0; x < width; ++x)
    values[x] = finish_level(finishing, channel, static_cast<int>(values[x]));
  if (!erasure.rect.contains(erasure.rect.left, y)) return;
  for (int x = erasure.rect.left; x < erasure.rect.right; ++x) {
    values[x] = erased_value(finishing, erasure, {channel, x, y}, 0);
  }
}

template <DType kDType, class Bits>
void store_line(const float* values, int width, std::ptrdiff_t step, Bits* HWY_RESTRICT out) {
  const auto bits_at = [&](int x) HWY_ATTR {
    return static_cast<Bits>(kDType == DType::kUint8 ? static_cast<int>(values[x])
                                                     : value_bits(kDType, values[x]));
  };
  if (step == 1) {
    for (int x = 0; x < width; ++x) out[x] = bits_at(x);
  } else {
    for (int x = 0; x < width; ++x) out[x * step] = bits_at(x);
  }
}

}  // namespace

/// Writes the lines that erasing or mixing changes.
void erase_and_mix(const ImageView& image, const EraseMixParams& params, const ImageView& partner,
                   const Erasure& partners, const Finishing& finishing, std::uint8_t* out) {
  const auto [width, height, channels] = image.shape;
  const RowMix mix = params.mix;
  std::vector<float> own(width);
  std::vector<float> other(width);
  for (int line = 0; line < height * channels; ++line) {
    const int y = line / channels;
    const int channel = line % channels;
    const bool is_cut = mix.cut.contains(mix.cut.left, y);
    if (!mix.blends && !is_cut && !params.erasure.rect.contains(params.erasure.rect.left, y))
      continue;
    load_line(image, params.erasure, finishing, channel, y, own.data());
    if (mix.blends || is_cut) load_line(partner, partners, finishing, channel, y, other.data());
    if (mix.blends) {
      for (int x = 0; x < width; ++x)
        own[x] = other[x] * mix.partner_weight + own[x] * mix.own_weight;
    }
    if (is_cut)
      std::copy(other.begin() + mix.cut.left, other.begin() + mix.cut.right,
                own.begin() + mix.cut.left);

    const std::ptrdiff_t step = finishing.channels_last ? channels : 1;
    const std::ptrdiff_t at =
        step * y * width + channel * (finishing.channels_last ? 1 : image.shape.pixels());
    if (finishing.dtype == DType::kFloat32) {
      store_line<DType::kFloat32>(own.data(), width, step,
                                  reinterpret_cast<std::uint32_t*>(out) + at);
    } else if (finishing.dtype == DType::kFloat16) {
      store_line<DType::kFloat16>(own.data(), width, step,
                                  reinterpret_cast<std::uint16_t*>(out) + at);
    } else if (finishing.dtype == DType::kBfloat16) {
      store_line<DType::kBfloat16>(own.data(), width, step,
                                   reinterpret_cast<std::uint16_t*>(out) + at);
    } else {
      store_line<DType::kUint8>(own.data(), width, step, out + at);
    }
  }
}

}  // namespace stoker::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::ops {

HWY_EXPORT(erase_and_mix);

void finish_erased_mixed(const ImageView& image, const EraseMixParams& params,
                         const ImageView& partner, const Erasure& partners,
                         const Finishing& finishing, Buffer& scratch, std::uint8_t* out) {
  if (!params.mix.blends) finish_image(image, finishing, scratch, out);
  if (params.mix.blends || params.mix.cut.right > 0 || params.erasure.rect.right > 0) {
    HWY_DYNAMIC_DISPATCH(erase_and_mix)(image, params, partner, partners, finishing, out);
  }
}

}  // namespace stoker::ops
#endif
