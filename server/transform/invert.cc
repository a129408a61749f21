#include "server/transform/transform.h"

namespace stoker::transform {
namespace {

class Invert final : public Transform {
 public:
  Invert(const proto::Transform& /*message*/, Images& /*images*/) {}

  /// Solarizing from level 0 on inverts them all.
  void plan(ChainBuilder& image) const override { image.add().set_solarize(0); }
};

const Registration<Invert> kInvert(proto::Transform::kInvert);

}  // namespace
}  // namespace stoker::transform
