#include "server/ops/finish.h"

#include <array>
#include <cstring>
#include <functional>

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
  /// One, or three for channels that take turns.
  std::span<const LevelFormula> formulas;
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

/// A formula for each lane.
struct Formulas {
  Floats high;
  Floats low;
  Floats mean;
  Floats std;
  /// Together, its reciprocal to twice a float's precision.
  Floats inverse_high;
  Floats inverse_low;

  /// For the levels of a run from that one on.
  static HWY_INLINE Formulas from(std::span<const LevelFormula> formulas, std::size_t first) {
    const auto lanes_of = [&](const auto& part) HWY_ATTR {
      float lanes[kFloatLanes];
      if (formulas.size() == 1) return hn::Set(kFloats, std::invoke(part, formulas[0]));
      for (std::size_t i = 0; i < kFloatLanes; ++i)
        lanes[i] = std::invoke(part, formulas[(first + i) % 3]);
      return hn::LoadU(kFloats, lanes);
    };
    return {lanes_of(&LevelFormula::high),
            lanes_of(&LevelFormula::low),
            lanes_of(&LevelFormula::mean),
            lanes_of(&LevelFormula::std),
            lanes_of([](const LevelFormula& each) HWY_ATTR { return 1 / each.std; }),
            lanes_of([](const LevelFormula& each)
                         HWY_ATTR { return static_cast<float>(1.0 / each.std - 1 / each.std); })};
  }

  template <bool kDivides>
  HWY_INLINE Bits apply(Floats levels) const {
    const Floats centered = hn::MulAdd(levels, high, levels * low) - mean;
    return hn::BitCast(kBits, kDivides
                                  ? centered / std
                                  : hn::MulAdd(centered, inverse_high, centered * inverse_low));
  }
};

/// Dividing is slow, and multiplying nearly always gives the same bits for all levels.
bool needs_division(const LevelFormula& formula) {
  const Formulas lanes = Formulas::from({&formula, 1}, 0);
  Bits differences = hn::Zero(kBits);
  for (std::size_t first = 0; first < 256; first += kFloatLanes) {
    const Floats levels = hn::Iota(kFloats, static_cast<float>(first));
    differences |= lanes.apply<true>(levels) ^ lanes.apply<false>(levels);
  }
  return !hn::AllTrue(kBits, differences == hn::Zero(kBits));
}

template <DType kDType, int kPeriod, bool kDivides>
void finish_run(const Run run, std::uint8_t* out) {
  constexpr std::size_t kElementBytes = element_bytes(kDType);
  constexpr std::size_t kStep = kVectorBytes / kElementBytes;
  const auto from = [&](int first) HWY_ATTR { return Formulas::from(run.formulas, first); };
  // With no default constructor, which would lack the target's attributes that NEON's vectors need.
  const auto formulas = [&]() HWY_ATTR {
    if constexpr (kPeriod == 1) {
      return std::array{from(0)};
    } else {
      return std::array{from(0), from(1), from(2)};
    }
  }();

  const auto floats_at = [&](std::size_t i) HWY_ATTR {
    const hn::Rebind<std::uint8_t, decltype(kFloats)> narrow;
    return formulas[i % kPeriod].template apply<kDivides>(
        hn::ConvertTo(kFloats, hn::PromoteTo(kInts, hn::LoadU(narrow, run.levels + i))));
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

template <DType kDType>
void finish_floats(const Run& run, std::uint8_t* out) {
  if (std::ranges::any_of(run.formulas, needs_division)) {
    return (run.formulas.size() == 1 ? finish_run<kDType, 1, true>
                                     : finish_run<kDType, 3, true>)(run, out);
  }
  (run.formulas.size() == 1 ? finish_run<kDType, 1, false> : finish_run<kDType, 3, false>)(run,
                                                                                           out);
}

void finish_any_run(const Run& run, DType dtype, std::uint8_t* out) {
  if (dtype == DType::kFloat32) {
    finish_floats<DType::kFloat32>(run, out);
  } else if (dtype == DType::kFloat16) {
    finish_floats<DType::kFloat16>(run, out);
  } else if (dtype == DType::kBfloat16) {
    finish_floats<DType::kBfloat16>(run, out);
  } else {
    finish_run<DType::kUint8, 1, false>(run, out);
  }
}

}  // namespace

void finish(const ImageView& image, std::span<const LevelFormula> formulas, DType dtype,
            bool channels_last, Buffer& scratch, std::uint8_t* out) {
  const std::size_t pixels = image.shape.pixels();
  if (channels_last && image.shape.channels > 1) {
    std::uint8_t* levels = scratch.resize(3 * pixels);
    for (std::size_t i = 0; i < pixels; i += kVectorBytes) {
      const auto load = [&](int channel)
                            HWY_ATTR { return hn::LoadU(kLevels, image.plane(channel) + i); };
      hn::StoreInterleaved3(load(0), load(1), load(2), kLevels, levels + 3 * i);
    }
    finish_any_run({levels, 3 * pixels, formulas}, dtype, out);
  } else {
    for (int channel = 0; channel < image.shape.channels; ++channel) {
      finish_any_run({image.plane(channel), pixels, formulas.subspan(channel, 1)}, dtype,
                     out + channel * pixels * element_bytes(dtype));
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
  std::array<LevelFormula, kMaxChannels> formulas;
  for (int channel = 0; channel < kMaxChannels && finishing.normalize; ++channel) {
    formulas[channel] = {.mean = finishing.mean[channel], .std = finishing.std[channel]};
  }
  HWY_DYNAMIC_DISPATCH(finish)(image, formulas, finishing.dtype, finishing.channels_last, scratch,
                               out);
}

void finish_image(const ImageView& image, std::span<const LevelFormula> formulas,
                  bool channels_last, Buffer& scratch, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(finish)(image, formulas, DType::kFloat32, channels_last, scratch, out);
}

}  // namespace stoker::ops
#endif
