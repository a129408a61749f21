#pragma once

#include "proto/pipeline.pb.h"
#include "server/cache/sample_source.h"

namespace stoker {

/// Whether a pipeline takes files from the other daemons, of which there are so many in all.
bool is_borrowing(const proto::Pipeline& spec, int daemons);

/// What of its samples a pipeline has the cache keep. The forms refer to `spec`.
SampleSource::Keeping plan_keeping(const proto::Pipeline& spec, const Dataset& dataset, int rank,
                                   int daemons);

}  // namespace stoker
