#include "common/span_of.h"
#include "server/transform/transform.h"
#include "stoker/error.h"

namespace stoker::transform {
namespace {

/// RandomChoice, RandomApply, the `p` of most transforms, and the transforms of joined datasets.
class Choice final : public Transform {
 public:
  Choice(const proto::Transform& message, Images& images)
      : weights_(span_of(message.choice().weights())) {
    const auto& branches = message.choice().branches();
    if (branches.empty() || (!weights_.empty() &&
                             (std::ssize(weights_) != branches.size() || !are_weights(weights_)))) {
      throw ConfigError("p must be from 0 to 1, or a weight for each of at least one choice");
    }
    const Images before = images;
    for (const proto::Steps& branch : branches) {
      Images after = before;
      branches_.emplace_back(branch.transforms(), after);
      if (branches_.size() == 1) images = after;
      if (after.shape.channels != images.shape.channels) {
        throw ConfigError("some images would get 1 channel and others 3; make them agree");
      }
      if (after.shape != images.shape) forget_size(images);
      images.may_be_erased = images.may_be_erased || after.may_be_erased;
    }
  }

  void plan(ChainBuilder& image) const override {
    const int branch = weights_.empty() ? image.part() : image.random().choose(weights_);
    if (branch >= std::ssize(branches_)) {
      throw ConfigError("its part of the dataset has no transform");
    }
    branches_[branch].plan(image);
  }

 private:
  std::span<const double> weights_;
  std::vector<Sequence> branches_;
};

const Registration<Choice> kChoice(proto::Transform::kChoice);

}  // namespace
}  // namespace stoker::transform
