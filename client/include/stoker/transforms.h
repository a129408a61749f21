#pragma once

// torchvision's transforms, with its names, arguments and defaults.

#include <cstdint>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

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
};

struct CenterCrop {
  Size size;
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
};

struct RandomResizedCrop {
  Size size;
  Interval scale = {0.08, 1.0};
  Interval ratio = {3.0 / 4, 4.0 / 3};
  Interpolation interpolation = Interpolation::kBilinear;
};

struct RandomHorizontalFlip {
  double p = 0.5;
};

struct RandomVerticalFlip {
  double p = 0.5;
};

struct Pad {
  /// As RandomCrop's.
  std::vector<int> padding;
  std::vector<int> fill = {0};
  PaddingMode padding_mode = PaddingMode::kConstant;
};

/// The ranges of its factors: torchvision's brightness=0.4 is {0.6, 1.4}, and hue=0.1 {-0.1, 0.1}.
struct ColorJitter {
  std::optional<Interval> brightness = std::nullopt;
  std::optional<Interval> contrast = std::nullopt;
  std::optional<Interval> saturation = std::nullopt;
  std::optional<Interval> hue = std::nullopt;
};

struct Grayscale {
  int num_output_channels = 1;
};

struct RandomGrayscale {
  double p = 0.1;
};

struct GaussianBlur {
  /// Height first, like every Size, though torchvision has the width first here.
  Size kernel_size;
  Interval sigma = {0.1, 2.0};
};

struct RandomSolarize {
  double threshold;
  double p = 0.5;
};

struct RandomRotation {
  Interval degrees;
  Interpolation interpolation = Interpolation::kNearest;
  bool expand = false;
  std::optional<Point> center = std::nullopt;
  std::vector<int> fill = {0};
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
};

struct RandAugment {
  int num_ops = 2;
  int magnitude = 9;
  int num_magnitude_bins = 31;
  Interpolation interpolation = Interpolation::kNearest;
  std::vector<int> fill = {0};
};

struct TrivialAugmentWide {
  int num_magnitude_bins = 31;
  Interpolation interpolation = Interpolation::kNearest;
  std::vector<int> fill = {0};
};

struct RandomErasing {
  double p = 0.5;
  Interval scale = {0.02, 0.33};
  Interval ratio = {0.3, 3.3};
  /// None for noise.
  std::vector<float> value = {0};
};

struct ToTensor {};

/// ToTensor, with another floating dtype.
struct ToDtype {
  DType dtype = DType::kFloat32;
};

struct Normalize {
  std::vector<float> mean;
  std::vector<float> std;
};

struct RandomApply;
struct RandomChoice;
struct Views;

using Transform =
    std::variant<Resize, CenterCrop, RandomCrop, RandomResizedCrop, RandomHorizontalFlip,
                 RandomVerticalFlip, Pad, ColorJitter, Grayscale, RandomGrayscale, GaussianBlur,
                 RandomSolarize, RandomRotation, RandomAffine, RandAugment, TrivialAugmentWide,
                 RandomErasing, ToTensor, ToDtype, Normalize, RandomApply, RandomChoice, Views>;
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
