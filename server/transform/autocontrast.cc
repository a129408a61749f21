#include "server/transform/transform.h"

namespace stoker::transform {
namespace {

class Autocontrast final : public Transform {
 public:
  Autocontrast(const proto::Transform& /*message*/, Images& /*images*/) {}

  void plan(ChainBuilder& image) const override { image.add().mutable_autocontrast(); }
};

const Registration<Autocontrast> kAutocontrast(proto::Transform::kAutocontrast);

}  // namespace
}  // namespace stoker::transform
