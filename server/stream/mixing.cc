#include "server/stream/mixing.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "common/fail.h"

namespace stoker::stream {
namespace {

constexpr int kMaxClasses = 1 << 24;

/// Marsaglia and Tsang's method. The logarithm, since a small shape gives values that underflow.
double log_gamma_variate(double shape, Random& random) {
  const auto positive = [&] { return 1 - random.uniform(); };
  const double d = shape + 2.0 / 3;
  while (true) {
    const double radius = std::sqrt(-2 * std::log(positive()));
    const double normal = radius * std::cos(random.uniform(0, 2 * std::numbers::pi));
    const double v = std::pow(1 + normal / std::sqrt(9 * d), 3);
    if (v > 0 && std::log(positive()) < normal * normal / 2 + d * (1 - v + std::log(v))) {
      return std::log(d * v) + std::log(positive()) / shape;
    }
  }
}

double beta_variate(double alpha, Random& random) {
  const double first = log_gamma_variate(alpha, random);
  return 1 / (1 + std::exp(log_gamma_variate(alpha, random) - first));
}

std::vector<double> weights_of(const Mixers& mixers) {
  std::vector<double> weights(mixers.size());
  std::ranges::transform(mixers, weights.begin(), &proto::Mixer::weight);
  return weights;
}

}  // namespace

dataset::Field mixed_label(const Mixers& mixers, const std::vector<dataset::Field>& fields,
                           DType images) {
  if (!are_weights(weights_of(mixers))) {
    throw ConfigError("the choice of mixers needs weights that are not negative, and not all 0");
  }
  const int classes = mixers[0].classes();
  for (const proto::Mixer& mixer : mixers) {
    if (std::isnan(mixer.alpha()) || mixer.alpha() < 1e-6 || mixer.alpha() > 1e6) {
      fail<ConfigError>("a mixer's alpha is {}, but must be from 1e-6 to 1e6", mixer.alpha());
    }
    if (!mixer.cuts() && images == DType::kUint8) throw ConfigError("MixUp needs ToTensor");
    if (mixer.classes() != classes || classes < 0 || classes > kMaxClasses) {
      fail<ConfigError>("the mixers' num_classes must agree, and be from 1 to {}", kMaxClasses);
    }
  }
  if (fields.size() == 1) {
    const dataset::Field& label = fields[0];
    if (label.dtype == DType::kInt64 && label.shape.empty() && classes > 0) {
      return {label.name, DType::kFloat32, {classes}};
    }
    const bool is_soft = label.dtype == DType::kFloat32 && label.shape.size() == 1;
    if (is_soft && (classes == 0 || classes == label.shape[0])) return label;
  }
  throw ConfigError("MixUp and CutMix need int64 labels and num_classes, or rows of float32");
}

RowMix draw_mix(const Mixers& mixers, const Shape& shape, Random random) {
  const proto::Mixer& mixer = mixers[random.choose(weights_of(mixers))];
  double own = beta_variate(mixer.alpha(), random);
  RowMix mix{.blends = !mixer.cuts()};
  if (mixer.cuts()) {
    const double reach = 0.5 * std::sqrt(1 - own);
    const int x = random.below(shape.width);
    const int y = random.below(shape.height);
    const int across = static_cast<int>(reach * shape.width);
    const int down = static_cast<int>(reach * shape.height);
    const Rect& cut =
        mix.cut = {std::max(x - across, 0), std::max(y - down, 0),
                   std::min(x + across, shape.width), std::min(y + down, shape.height)};
    own = 1 - 1.0 * (cut.right - cut.left) * (cut.bottom - cut.top) /
                  static_cast<double>(shape.pixels());
  }
  mix.own_weight = static_cast<float>(own);
  mix.partner_weight = static_cast<float>(1 - own);
  return mix;
}

void add_label(const dataset::Field& field, const std::string& label, float weight,
               std::span<float> soft) {
  if (field.dtype == DType::kFloat32) {
    const auto* values = reinterpret_cast<const float*>(label.data());
    for (float& sum : soft) sum += weight * *values++;
    return;
  }
  std::int64_t number = 0;
  std::memcpy(&number, label.data(), sizeof number);
  if (number < 0 || number >= std::ssize(soft)) {
    fail<ConfigError>("a label is {}, but the mixer's num_classes is {}", number, soft.size());
  }
  soft[number] += weight;
}

}  // namespace stoker::stream
