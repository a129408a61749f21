#pragma once

#include "client/cli/workload.h"
#include "proto/reports.pb.h"

namespace stoker {

using Trial = proto::BenchReport::Trial;

/// Has so many ranks, each on a thread, take batches as fast as they come, and fills in the trial's
/// results. `common` gives what the trial does not. To fill a cache, an epoch goes before.
void run_trial(const Workload& work, const LoaderOptions& common, bool on_gpu, bool fills_cache,
               Seconds duration, Trial& trial);

}  // namespace stoker
