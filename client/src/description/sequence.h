#pragma once

// All throw ConfigError for a sequence whose meaning would change if finishing came last. The
// daemon checks the values.

#include <optional>
#include <span>

#include "proto/pipeline.pb.h"
#include "stoker/dtype.h"
#include "stoker/transforms.h"

namespace stoker {

using Steps = std::vector<detail::Step>;

Steps steps_of(const transforms::Compose& transforms);

/// Sets the pipeline's transforms, its views and its finishing step, but for the layout. There is a
/// sequence for each part of the dataset, or one for all.
void describe_transforms(std::span<const Steps> parts, std::optional<DType> dtype,
                         proto::Pipeline& pipeline);

void describe_mixers(std::span<const transforms::Mixer> mixers, proto::Pipeline& pipeline);

}  // namespace stoker
