#include "server/transform/transform.h"

namespace stoker::transform {
namespace {

class AdjustSharpness final : public Transform {
 public:
  AdjustSharpness(const proto::Transform& message, Images& /*images*/)
      : sharpness_factor_(message.adjust_sharpness().sharpness_factor()) {
    ops::check_range("RandomAdjustSharpness's sharpness_factor", sharpness_factor_, 0, ops::kHuge);
  }

  void plan(ChainBuilder& image) const override { image.add().set_sharpness(sharpness_factor_); }

 private:
  float sharpness_factor_;
};

const Registration<AdjustSharpness> kAdjustSharpness(proto::Transform::kAdjustSharpness);

}  // namespace
}  // namespace stoker::transform
