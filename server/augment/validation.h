#pragma once

#include "proto/pipeline.pb.h"
#include "server/codec/image.h"

namespace stoker {

using Transforms = google::protobuf::RepeatedPtrField<proto::Transform>;

/// The shape after the transforms. A width of 0 stands for a size that depends on the image or on
/// chance. Throws ConfigError for arguments that are wrong whatever the image.
Shape validate(const Transforms& transforms, const Shape& before);

}  // namespace stoker
