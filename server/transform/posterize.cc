#include "server/transform/transform.h"

namespace stoker::transform {
namespace {

class Posterize final : public Transform {
 public:
  Posterize(const proto::Transform& message, Images& /*images*/)
      : bits_(message.posterize().bits()) {
    ops::check_range("RandomPosterize's bits", bits_, 1, 8);
  }

  void plan(ChainBuilder& image) const override { image.add().set_posterize(bits_); }

 private:
  int bits_;
};

const Registration<Posterize> kPosterize(proto::Transform::kPosterize);

}  // namespace
}  // namespace stoker::transform
