#include "server/ops/finish.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/ops/finish.cc"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::ops::HWY_NAMESPACE {
namespace {

#include "server/image/vector_ops-inl.h"

constexpr hn::ScalableTag<std::uint32_t> kBits;
constexpr std::size_t kFloatLanes = hn::MaxLanes(kFloats);
using Bits = hn::Vec<decltype(kBits)>;

/// Levels that lie side by side in the output.
struct Run {
  const std::uint8_t* levels;
  std::size_t count;
  /// Level i belongs to channel first_channel + i % period.
  int first_channel;
  int period;
};

template <int kCount>
HWY_INLINE Bits round_off(Bits bits) {
  const auto odd = hn::ShiftRight<kCount>(bits) & hn::Set(kBits, 1);
  return hn::ShiftRight<kCount>(bits + hn::Set(kBits, (1U << (kCount - 1)) - 1) + odd);
}

/// to_float16(), since Highway's own conversion differs between targets.
HWY_INLINE Bits to_float16(Bits bits) {
  const auto magnitude = bits & hn::Set(kBits, 0x7fffffff);
  const auto one_half = hn::Set(kFloats, 0.5F);
  const auto subnormal =
      hn::BitCast(kBits, hn::BitCast(kFloats, magnitude) + one_half) - hn::BitCast(kBits, one_half);
  const auto normal = round_off<13>(magnitude - hn::Set(kBits, kHalfExponentShift));
  const auto half =
      hn::IfThenElse(magnitude < hn::Set(kBits, kHalfSmallestNormal), subnormal, normal);
  return hn::Min(half, hn::Set(kBits, kHalfInfinity)) | hn::ShiftRight<16>(bits ^ magnitude);
}

/// The first product is exact, and for each of the 256 levels the sum rounds as a division does.
HWY_INLINE Floats over_255(Floats levels) {
  constexpr double kMost = 257.0 / 65536;
  return levels * hn::Set(kFloats, kMost) + levels * hn::Set(kFloats, 1.0 / 255 - kMost);
}

template <DType kDType>
void finish_run(const Run run, const Finishing& finishing, std::uint8_t* out) {
  constexpr std::size_t kElementBytes = element_bytes(kDType);
  constexpr std::size_t kStep = kVectorBytes / kElementBytes;
  // Loading these from i % 3 on lines the channels up with the levels from i on.
  float means[kFloatLanes + kMaxChannels];
  float stds[kFloatLanes + kMaxChannels];
  for (std::size_t i = 0; i < std::size(means); ++i) {
    means[i] = finishing.mean[run.first_channel + i % run.period];
    stds[i] = finishing.std[run.first_channel + i % run.period];
  }
  const bool normalize = finishing.normalize;

  const auto floats_at = [&](std::size_t i) HWY_ATTR {
    const hn::Rebind<std::uint8_t, decltype(kFloats)> narrow;
    const hn::RebindToSigned<decltype(kFloats)> wide;
    auto value =
        over_255(hn::ConvertTo(kFloats, hn::PromoteTo(wide, hn::LoadU(narrow, run.levels + i))));
    if (normalize) {
      value = (value - hn::LoadU(kFloats, means + i % 3)) / hn::LoadU(kFloats, stds + i % 3);
    }
    return hn::BitCast(kBits, value);
  };
  const auto vector_at = [&](std::size_t i) HWY_ATTR {
    if constexpr (kDType == DType::kUint8) {
      return hn::LoadU(kLevels, run.levels + i);
    } else if constexpr (kDType == DType::kFloat32) {
      return hn::BitCast(kLevels, floats_at(i));
    } else {
      const hn::ScalableTag<std::uint16_t> halves;
      const auto narrow = [&](Bits bits) HWY_ATTR {
        return hn::BitCast(halves,
                           kDType == DType::kFloat16 ? to_float16(bits) : round_off<16>(bits));
      };
      return hn::BitCast(kLevels, hn::ConcatEven(halves, narrow(floats_at(i + kFloatLanes)),
                                                 narrow(floats_at(i))));
    }
  };
  const auto store_part = [&](std::size_t begin, std::size_t end) HWY_ATTR {
    std::uint8_t part[kVectorBytes];
    hn::StoreU(vector_at(begin), kLevels, part);
    std::memcpy(out + begin * kElementBytes, part, (end - begin) * kElementBytes);
  };

  const std::size_t misaligned_bytes = -reinterpret_cast<std::uintptr_t>(out) % kVectorBytes;
  std::size_t i = std::min(misaligned_bytes / kElementBytes, run.count);
  store_part(0, i);
  for (; i + kStep <= run.count; i += kStep) {
    hn::Stream(vector_at(i), kLevels, out + i * kElementBytes);
  }
  store_part(i, run.count);
}

void finish_any_run(const Run& run, const Finishing& finishing, std::uint8_t* out) {
  if (finishing.dtype == DType::kFloat32) {
    finish_run<DType::kFloat32>(run, finishing, out);
  } else if (finishing.dtype == DType::kFloat16) {
    finish_run<DType::kFloat16>(run, finishing, out);
  } else if (finishing.dtype == DType::kBfloat16) {
    finish_run<DType::kBfloat16>(run, finishing, out);
  } else {
    finish_run<DType::kUint8>(run, finishing, out);
  }
}

}  // namespace

void finish(const ImageView& image, const Finishing& finishing, Buffer& scratch,
            std::uint8_t* out) {
  const std::size_t pixels = image.shape.pixels();
  if (finishing.channels_last && image.shape.channels > 1) {
    std::uint8_t* levels = scratch.resize(3 * pixels);
    for (std::size_t i = 0; i < pixels; i += kVectorBytes) {
      const auto load = [&](int channel)
                            HWY_ATTR { return hn::LoadU(kLevels, image.plane(channel) + i); };
      hn::StoreInterleaved3(load(0), load(1), load(2), kLevels, levels + 3 * i);
    }
    finish_any_run({levels, 3 * pixels, 0, 3}, finishing, out);
  } else {
    for (int channel = 0; channel < image.shape.channels; ++channel) {
      finish_any_run({image.plane(channel), pixels, channel, 1}, finishing,
                     out + channel * pixels * element_bytes(finishing.dtype));
    }
  }
  hwy::FlushStream();
}

}  // namespace stoker::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::ops {

HWY_EXPORT(finish);

void finish_image(const ImageView& image, const Finishing& finishing, Buffer& scratch,
                  std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(finish)(image, finishing, scratch, out);
}

}  // namespace stoker::ops
#endif
