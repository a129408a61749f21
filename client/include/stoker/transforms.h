#pragma once

// torchvision's transforms, with its names, arguments and defaults. Their step() is for the
// library.

#include <cstdint>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "stoker/detail/step.h"
#include "stoker/dtype.h"

namespace stoker::transforms {

enum class Interpolation : std::uint8_t { kBilinear, kNearest, kBicubic };
enum class PaddingMode : std::uint8_t { kConstant, kEdge, kReflect, kSymmetric };

/// (min, max).
using Interval = std::pair<double, double>;
/// (x, y).
using Point = std::pair<double, double>;

struct Size {
  int height = 0;
  int width = 0;
};

struct Resize {
  /// One number is the shorter side's length.
  std::variant<int, Size> size;
  Interpolation interpolation = Interpolation::kBilinear;
  std::optional<int> max_size = std::nullopt;

  detail::Step step() const {
    const int* side = std::get_if<int>(&size);
    return {
        "Resize",
        "resize",
        {side ? detail::Field("shorter_side", *side) : detail::Field("size", std::get<Size>(size)),
         {"max_size", max_size},
         {"interpolation", interpolation}}};
  }
};

struct CenterCrop {
  Size size;

  detail::Step step() const { return {"CenterCrop", "center_crop", {{"size", size}}}; }
};

struct RandomCrop {
  Size size;
  /// None, one value for all sides, (left and right, top and bottom), or (left, top, right,
  /// bottom).
  std::vector<int> padding = {};
  bool pad_if_needed = false;
  /// One value for all channels, or one for each.
  std::vector<int> fill = {0};
  PaddingMode padding_mode = PaddingMode::kConstant;

  detail::Step step() const {
    return {"RandomCrop",
            "random_crop",
            {{"size", size},
             {"pad_if_needed", pad_if_needed},
             {"padding", padding},
             {"padding.fill", fill},
             {"padding.mode", padding_mode}}};
  }
};

struct RandomResizedCrop {
  Size size;
  Interval scale = {0.08, 1.0};
  Interval ratio = {3.0 / 4, 4.0 / 3};
  Interpolation interpolation = Interpolation::kBilinear;

  detail::Step step() const {
    return {"RandomResizedCrop",
            "random_resized_crop",
            {{"size", size},
             {"min_scale", scale.first},
             {"max_scale", scale.second},
             {"min_ratio", ratio.first},
             {"max_ratio", ratio.second},
             {"interpolation", interpolation}}};
  }
};

struct RandomHorizontalFlip {
  double p = 0.5;

  detail::Step step() const {
    return {"RandomHorizontalFlip", "random_flip", {{"probability", p}}};
  }
};

struct RandomVerticalFlip {
  double p = 0.5;

  detail::Step step() const {
    return {"RandomVerticalFlip", "random_flip", {{"probability", p}, {"vertical", true}}};
  }
};

struct Pad {
  /// As RandomCrop's.
  std::vector<int> padding;
  std::vector<int> fill = {0};
  PaddingMode padding_mode = PaddingMode::kConstant;

  detail::Step step() const {
    return {"Pad", "pad", {{"", padding}, {"fill", fill}, {"mode", padding_mode}}};
  }
};

/// The ranges of its factors: torchvision's brightness=0.4 is {0.6, 1.4}, and hue=0.1 {-0.1, 0.1}.
struct ColorJitter {
  std::optional<Interval> brightness = std::nullopt;
  std::optional<Interval> contrast = std::nullopt;
  std::optional<Interval> saturation = std::nullopt;
  std::optional<Interval> hue = std::nullopt;

  detail::Step step() const {
    return {"ColorJitter",
            "color_jitter",
            {{"brightness", brightness},
             {"contrast", contrast},
             {"saturation", saturation},
             {"hue", hue}}};
  }
};

struct Grayscale {
  int num_output_channels = 1;

  detail::Step step() const {
    return {"Grayscale", "grayscale", {{"channels", num_output_channels}}};
  }
};

struct RandomGrayscale {
  double p = 0.1;

  detail::Step step() const { return {"RandomGrayscale", "grayscale", {}, p}; }
};

struct GaussianBlur {
  /// Height first, like every Size, though torchvision has the width first here.
  Size kernel_size;
  Interval sigma = {0.1, 2.0};

  detail::Step step() const {
    return {"GaussianBlur", "gaussian_blur", {{"kernel", kernel_size}, {"sigma", sigma}}};
  }
};

struct RandomSolarize {
  double threshold;
  double p = 0.5;

  detail::Step step() const {
    return {"RandomSolarize", "solarize", {{"threshold", threshold}}, p};
  }
};

struct RandomRotation {
  Interval degrees;
  Interpolation interpolation = Interpolation::kNearest;
  bool expand = false;
  std::optional<Point> center = std::nullopt;
  std::vector<int> fill = {0};

  detail::Step step() const {
    return {"RandomRotation",
            "random_rotation",
            {{"degrees", degrees},
             {"expand", expand},
             {"warp.interpolation", interpolation},
             {"warp.fill", fill},
             {"warp.center", center}}};
  }
};

struct RandomAffine {
  Interval degrees;
  Point translate = {0, 0};
  Interval scale = {1, 1};
  Interval shear_x = {0, 0};
  Interval shear_y = {0, 0};
  Interpolation interpolation = Interpolation::kNearest;
  std::vector<int> fill = {0};
  std::optional<Point> center = std::nullopt;

  detail::Step step() const {
    return {"RandomAffine",
            "random_affine",
            {{"degrees", degrees},
             {"translate_x", translate.first},
             {"translate_y", translate.second},
             {"scale", scale},
             {"shear_x", shear_x},
             {"shear_y", shear_y},
             {"warp.interpolation", interpolation},
             {"warp.fill", fill},
             {"warp.center", center}}};
  }
};

struct RandAugment {
  int num_ops = 2;
  int magnitude = 9;
  int num_magnitude_bins = 31;
  Interpolation interpolation = Interpolation::kNearest;
  std::vector<int> fill = {0};

  detail::Step step() const {
    return {"RandAugment",
            "rand_augment",
            {{"operations", num_ops},
             {"magnitude", magnitude},
             {"bins", num_magnitude_bins},
             {"warp.interpolation", interpolation},
             {"warp.fill", fill}}};
  }
};

struct TrivialAugmentWide {
  int num_magnitude_bins = 31;
  Interpolation interpolation = Interpolation::kNearest;
  std::vector<int> fill = {0};

  detail::Step step() const {
    return {"TrivialAugmentWide",
            "rand_augment",
            {{"operations", 1},
             {"bins", num_magnitude_bins},
             {"warp.interpolation", interpolation},
             {"warp.fill", fill}}};
  }
};

struct RandomEqualize {
  double p = 0.5;

  detail::Step step() const { return {"RandomEqualize", "equalize", {}, p}; }
};

struct RandomAutocontrast {
  double p = 0.5;

  detail::Step step() const { return {"RandomAutocontrast", "autocontrast", {}, p}; }
};

struct RandomPosterize {
  int bits;
  double p = 0.5;

  detail::Step step() const { return {"RandomPosterize", "posterize", {{"bits", bits}}, p}; }
};

struct RandomInvert {
  double p = 0.5;

  detail::Step step() const { return {"RandomInvert", "invert", {}, p}; }
};

struct RandomAdjustSharpness {
  double sharpness_factor;
  double p = 0.5;

  detail::Step step() const {
    return {
        "RandomAdjustSharpness", "adjust_sharpness", {{"sharpness_factor", sharpness_factor}}, p};
  }
};

enum class AutoAugmentPolicy : std::uint8_t { kImageNet, kCifar10, kSvhn };

struct AutoAugment {
  AutoAugmentPolicy policy = AutoAugmentPolicy::kImageNet;
  Interpolation interpolation = Interpolation::kNearest;
  std::vector<int> fill = {0};

  detail::Step step() const {
    return {"AutoAugment",
            "auto_augment",
            {{"policy", policy},
             {"is_v2", true},
             {"warp.interpolation", interpolation},
             {"warp.fill", fill}}};
  }
};

/// Gives a gray image three equal channels.
struct RGB {
  static detail::Step step() { return {"RGB", "rgb"}; }
};

struct RandomErasing {
  double p = 0.5;
  Interval scale = {0.02, 0.33};
  Interval ratio = {0.3, 3.3};
  /// None for noise.
  std::vector<float> value = {0};

  detail::Step step() const {
    return {"RandomErasing", "erase", {{"scale", scale}, {"ratio", ratio}, {"values", value}}, p};
  }
};

struct ToTensor {
  static detail::Step step() { return {"ToTensor", "to_dtype", {{"dtype", DType::kFloat32}}}; }
};

/// ToTensor, with another floating dtype.
struct ToDtype {
  DType dtype = DType::kFloat32;

  detail::Step step() const { return {"ToDtype", "to_dtype", {{"dtype", dtype}}}; }
};

struct Normalize {
  std::vector<float> mean;
  std::vector<float> std;

  detail::Step step() const { return {"Normalize", "normalize", {{"mean", mean}, {"std", std}}}; }
};

struct RandomApply;
struct RandomChoice;
struct Views;

using Transform =
    std::variant<Resize, CenterCrop, RandomCrop, RandomResizedCrop, RandomHorizontalFlip,
                 RandomVerticalFlip, Pad, ColorJitter, Grayscale, RandomGrayscale, GaussianBlur,
                 RandomSolarize, RandomRotation, RandomAffine, RandAugment, TrivialAugmentWide,
                 RandomErasing, ToTensor, ToDtype, Normalize, RandomApply, RandomChoice, Views,
                 RandomEqualize, RandomAutocontrast, RandomPosterize, RandomInvert,
                 RandomAdjustSharpness, AutoAugment, RGB>;
using Compose = std::vector<Transform>;

struct RandomApply {
  Compose transforms;
  double p = 0.5;
};

struct RandomChoice {
  std::vector<Compose> transforms;
  /// Weights, or none for equal ones.
  std::vector<double> p = {};
};

/// Each gives an image of its own from one decode. What follows applies to each.
struct Views {
  std::vector<Compose> transforms;
};

struct MixUp {
  double alpha = 1;
  /// 0 if the labels are rows of floats already.
  int num_classes = 0;
  /// Among a loader's mixers.
  double weight = 1;
};

struct CutMix {
  double alpha = 1;
  int num_classes = 0;
  double weight = 1;
};

using Mixer = std::variant<MixUp, CutMix>;

}  // namespace stoker::transforms
