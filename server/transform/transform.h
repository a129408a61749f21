#pragma once

#include <memory>
#include <vector>

#include "proto/transform.pb.h"
#include "server/ops/checks.h"
#include "server/program/validation.h"
#include "server/transform/chain_builder.h"

namespace stoker::transform {

/// Turns random numbers and an image's size into operations, with torchvision's rounding and
/// distributions. It sees no pixel, and knows nothing of masks. Any thread may use it.
///
/// Its constructor takes its message, which outlasts it, and what is known of the images that it
/// will get. It throws ConfigError for arguments that are wrong whatever the image, and updates the
/// images' description if it changes their size or channels.
///
/// Resume states promise the same bytes, so the order of a released transform's draws is fixed.
class Transform {
 public:
  virtual ~Transform() = default;
  /// Throws ConfigError if it does not suit this image.
  virtual void plan(ChainBuilder& image) const = 0;
  /// Whether its result is the same at each visit, and worth caching.
  virtual bool is_fixed() const { return false; }
};

/// What is known of all the images at one point of a pipeline.
using Images = program::Output;

using Factory = std::unique_ptr<Transform> (*)(const proto::Transform&, Images&);
void register_kind(proto::Transform::KindCase kind, Factory factory);

/// One of these at namespace scope makes the class serve a kind of message.
template <class Kind>
struct Registration {
  explicit Registration(proto::Transform::KindCase kind) {
    register_kind(kind, [](const auto& message, Images& images) -> std::unique_ptr<Transform> {
      return std::make_unique<Kind>(message, images);
    });
  }
};

/// Transforms in turn. It is constructed as each of them is.
class Sequence {
 public:
  Sequence(const google::protobuf::RepeatedPtrField<proto::Transform>& messages, Images& images);

  /// How many at its start are fixed.
  int fixed_transforms() const { return fixed_transforms_; }
  /// Returns how many operations the chain has after those.
  int plan(ChainBuilder& image) const;

 private:
  std::vector<std::unique_ptr<Transform>> transforms_;
  int fixed_transforms_ = 0;
};

inline constexpr int kMaxTransforms = 64;

/// For a transform whose result has a size that depends on the image or on chance.
inline void forget_size(Images& images) { images.shape = {.channels = images.shape.channels}; }

}  // namespace stoker::transform
