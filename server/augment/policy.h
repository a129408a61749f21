#pragma once

#include "common/random.h"
#include "proto/pipeline.pb.h"
#include "server/augment/warp.h"

namespace stoker {

/// RandAugment and TrivialAugmentWide. A mask follows the moves, and keeps its values.
void apply_policy(const proto::Transform::RandAugment& policy, Random& random, Canvas& canvas,
                  const Sampler& sampler, bool is_mask);

}  // namespace stoker
