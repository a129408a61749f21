#include "server/transform/transform.h"

#include <map>

#include "common/fail.h"

namespace stoker::transform {
namespace {

std::map<proto::Transform::KindCase, Factory>& factories() {
  static std::map<proto::Transform::KindCase, Factory> all;
  return all;
}

}  // namespace

void register_kind(proto::Transform::KindCase kind, Factory factory) {
  factories()[kind] = factory;
}

Sequence::Sequence(const google::protobuf::RepeatedPtrField<proto::Transform>& messages,
                   Images& images) {
  if (messages.size() > kMaxTransforms) {
    fail<ConfigError>("{} transforms are over the limit of {}", messages.size(), kMaxTransforms);
  }
  for (const proto::Transform& message : messages) {
    const auto factory = factories().find(message.kind_case());
    if (factory == factories().end()) {
      throw ConfigError("a transform is unknown to this daemon; use the stokerd of your client");
    }
    const bool are_all_fixed = fixed_transforms_ == std::ssize(transforms_);
    transforms_.push_back(factory->second(message, images));
    if (are_all_fixed && transforms_.back()->is_fixed()) ++fixed_transforms_;
  }
  if (images.shape.pixels() > kMaxPixels) {
    fail<ConfigError>("images of {} x {} are over the limit of {} pixels", images.shape.height,
                      images.shape.width, kMaxPixels);
  }
}

int Sequence::plan(ChainBuilder& image) const {
  const std::span all(transforms_);
  for (const auto& transform : all.first(fixed_transforms_)) transform->plan(image);
  const int fixed_operations = image.chain().operations_size();
  for (const auto& transform : all.subspan(fixed_transforms_)) transform->plan(image);
  return fixed_operations;
}

}  // namespace stoker::transform
