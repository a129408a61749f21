#include <cmath>
#include <optional>

#include "server/transform/transform.h"
#include "stoker/error.h"

namespace stoker::transform {
namespace {

class Erase final : public Transform {
 public:
  Erase(const proto::Transform& message, Images& images) : spec_(message.erase()) {
    ops::check_interval("RandomErasing's scale", spec_.scale(), 0, 1);
    ops::check_interval("RandomErasing's ratio", spec_.ratio(), ops::kTiny);
    ops::check_count("RandomErasing's value", spec_.values_size(), images.shape);
    if (is_on_levels() && spec_.values().empty()) {
      throw ConfigError("RandomErasing's value='random' needs ToTensor before it");
    }
    for (const float value : spec_.values()) {
      ops::check_range("RandomErasing's value", value, is_on_levels() ? 0 : -ops::kHuge,
                       is_on_levels() ? 255 : ops::kHuge);
    }
    images.may_be_erased = images.may_be_erased || !is_on_levels();
  }

  void plan(ChainBuilder& image) const override {
    const std::optional<Box> box = draw_box(image);
    const auto seed = static_cast<std::uint32_t>(image.random().bits());
    if (!box) return;
    if (is_on_levels()) {
      proto::Operation::Paint& paint = *image.add().mutable_paint();
      to_proto(*box, *paint.mutable_box());
      for (const float level : spec_.values()) paint.add_fill(static_cast<int>(level));
      return;
    }
    proto::Chain::Erasure& erasure = *image.chain().mutable_erasure();
    to_proto(*box, *erasure.mutable_box());
    *erasure.mutable_values() = spec_.values();
    erasure.set_noise_seed(seed);
    erasure.set_precedes_normalize(spec_.stage() == proto::Transform::Erase::SCALED);
  }

 private:
  bool is_on_levels() const { return spec_.stage() == proto::Transform::Erase::LEVELS; }

  std::optional<Box> draw_box(ChainBuilder& image) const {
    constexpr int kAttempts = 10;
    const Shape shape = image.shape();
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      const double area = static_cast<double>(shape.pixels()) * image.draw(spec_.scale());
      const double ratio = image.draw_ratio(spec_.ratio().min(), spec_.ratio().max());
      const int height = round_even(std::sqrt(area * ratio));
      const int width = round_even(std::sqrt(area / ratio));
      if (height < shape.height && width < shape.width) return image.random_box(width, height);
    }
    return std::nullopt;
  }

  const proto::Transform::Erase& spec_;
};

const Registration<Erase> kErase(proto::Transform::kErase);

}  // namespace
}  // namespace stoker::transform
