#include "server/transform/transform.h"

namespace stoker::transform {
namespace {

class Equalize final : public Transform {
 public:
  Equalize(const proto::Transform& /*message*/, Images& /*images*/) {}

  void plan(ChainBuilder& image) const override { image.add().mutable_equalize(); }
};

const Registration<Equalize> kEqualize(proto::Transform::kEqualize);

}  // namespace
}  // namespace stoker::transform
