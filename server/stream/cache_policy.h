#pragma once

#include "proto/pipeline.pb.h"
#include "server/cache/source_cache.h"
#include "server/dataset/dataset.h"

namespace stoker::stream {

std::optional<cache::Tier> last_tier_of(proto::CacheLevel level);

/// What a pipeline has the cache keep, on a daemon of that rank among so many. If the policy has
/// several daemons, the stream borrows.
cache::Policy cache_policy(const proto::Pipeline& spec, const dataset::Dataset& dataset, int rank,
                           int daemons);

}  // namespace stoker::stream
