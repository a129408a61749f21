#include "server/transform/transform.h"

namespace stoker::transform {
namespace {

class Rgb final : public Transform {
 public:
  Rgb(const proto::Transform& /*message*/, Images& images) : is_gray_(images.shape.channels == 1) {
    images.shape.channels = 3;
  }

  bool is_fixed() const override { return true; }

  void plan(ChainBuilder& image) const override {
    if (is_gray_) image.add().set_grayscale(3);
  }

 private:
  bool is_gray_;
};

const Registration<Rgb> kRgb(proto::Transform::kRgb);

}  // namespace
}  // namespace stoker::transform
