#include "server/augment/augmenter.h"

#include <cmath>

#include "common/span_of.h"
#include "server/augment/blur.h"
#include "server/augment/framing.h"
#include "server/augment/policy.h"
#include "server/augment/tone.h"
#include "stoker/error.h"

namespace stoker {
namespace {

using proto::Transform;

std::optional<Point> center_of(const Transform::Warp& warp) {
  if (warp.center().empty()) return std::nullopt;
  return Point{warp.center(0), warp.center(1)};
}

std::optional<Box> erased_box(const Transform::Erase& erase, const Shape& shape, Random& random) {
  constexpr int kAttempts = 10;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const double area = static_cast<double>(shape.pixels()) *
                        random.uniform(erase.scale().min(), erase.scale().max());
    const double ratio =
        std::exp(random.uniform(std::log(erase.ratio().min()), std::log(erase.ratio().max())));
    const int height = round_even(std::sqrt(area * ratio));
    const int width = round_even(std::sqrt(area / ratio));
    if (height < shape.height && width < shape.width)
      return random_box(shape, width, height, random);
  }
  return std::nullopt;
}

void paint(Canvas& canvas, const Erasure& erasure) {
  const Shape shape = canvas.shape();
  Color color{};
  std::ranges::copy(erasure.values, color.begin());
  for (int y = erasure.rect.top; y < erasure.rect.bottom; ++y) {
    std::uint8_t* row = canvas.pixels() + y * shape.row_bytes();
    for (int x = erasure.rect.left; x < erasure.rect.right; ++x) {
      std::copy_n(color.begin(), shape.pixel_bytes(), row + x * shape.pixel_bytes());
    }
  }
}

}  // namespace

void Augmenter::apply(const Transforms& transforms, int first) {
  for (int i = first; i < transforms.size(); ++i) apply(transforms[i]);
}

void Augmenter::apply(const Transform& transform) {
  if (reframe(transform, random_, canvas_.geometry(), mask_fill_)) return;
  const bool is_mask = mask_fill_.has_value();
  if (transform.has_color_jitter()) {
    jitter(transform.color_jitter());
  } else if (transform.has_grayscale() && !is_mask) {
    const int channels = transform.grayscale().channels();
    make_gray(canvas_, channels == 0 ? canvas_.shape().channels : channels);
  } else if (transform.has_gaussian_blur()) {
    const auto& blur = transform.gaussian_blur();
    const double sigma = draw(blur.sigma());
    if (!is_mask) gaussian_blur(canvas_, blur.kernel().width(), blur.kernel().height(), sigma);
  } else if (transform.has_solarize() && !is_mask) {
    solarize(canvas_, transform.solarize().threshold());
  } else if (transform.has_random_rotation()) {
    const auto& rotation = transform.random_rotation();
    rotate(canvas_, static_cast<float>(draw(rotation.degrees())), center_of(rotation.warp()),
           rotation.expand(), sampler_of(rotation.warp()));
  } else if (transform.has_random_affine()) {
    move_at_random(transform.random_affine());
  } else if (transform.has_rand_augment()) {
    const auto& policy = transform.rand_augment();
    apply_policy(policy, random_, canvas_, sampler_of(policy.warp()), is_mask);
  } else if (transform.has_erase()) {
    erase(transform.erase());
  } else if (transform.has_choice()) {
    choose(transform.choice());
  }
}

Sampler Augmenter::sampler_of(const Transform::Warp& warp) const {
  return {mask_fill_ ? Interpolation::kNearest : static_cast<Interpolation>(warp.interpolation()),
          fill_color(span_of(warp.fill()), mask_fill_)};
}

void Augmenter::jitter(const Transform::ColorJitter& jitter) {
  std::array order{0, 1, 2, 3};
  for (int i = 3; i > 0; --i) std::swap(order[i], order[random_.below(i + 1)]);
  const std::array ranges{&jitter.brightness(), &jitter.contrast(), &jitter.saturation(),
                          &jitter.hue()};
  for (const int step : order) {
    const auto factor = static_cast<float>(draw(*ranges[step]));
    if (mask_fill_) continue;
    if (step == 0 && jitter.has_brightness()) adjust_brightness(canvas_, factor);
    if (step == 1 && jitter.has_contrast()) adjust_contrast(canvas_, factor);
    if (step == 2 && jitter.has_saturation()) adjust_saturation(canvas_, factor);
    if (step == 3 && jitter.has_hue()) shift_hue(canvas_, factor);
  }
}

void Augmenter::move_at_random(const Transform::RandomAffine& affine) {
  const auto shift = [&](double most) -> double {
    return round_even(random_.uniform(-most, most));
  };
  // torch draws floats.
  const auto single = [&](const proto::Interval& range) -> double {
    return static_cast<float>(draw(range));
  };
  const Shape shape = canvas_.shape();
  move(canvas_,
       {single(affine.degrees()),
        {shift(affine.translate_x() * shape.width), shift(affine.translate_y() * shape.height)},
        affine.has_scale() ? single(affine.scale()) : 1,
        {single(affine.shear_x()), single(affine.shear_y())},
        center_of(affine.warp())},
       sampler_of(affine.warp()));
}

void Augmenter::erase(const Transform::Erase& erase) {
  const std::optional<Box> box = erased_box(erase, canvas_.shape(), random_);
  const auto seed = static_cast<std::uint32_t>(random_.bits() | 1);
  if (!box || mask_fill_) return;
  Erasure erasure{.rect = {box->x.begin, box->y.begin, box->x.end(), box->y.end()},
                  .noise_seed = erase.values().empty() ? seed : 0,
                  .precedes_normalize = erase.stage() == Transform::Erase::SCALED};
  for (int channel = 0; channel < kMaxChannels && !erase.values().empty(); ++channel) {
    erasure.values[channel] = erase.values(channel % erase.values_size());
  }
  if (erase.stage() == Transform::Erase::LEVELS) {
    paint(canvas_, erasure);
  } else {
    erasure_ = erasure;
  }
}

void Augmenter::choose(const Transform::Choice& choice) {
  const int branch = choice.weights().empty() ? part_ : random_.choose(span_of(choice.weights()));
  if (branch >= choice.branches_size())
    throw ConfigError("its part of the dataset has no transform");
  apply(choice.branches(branch).transforms());
}

}  // namespace stoker
