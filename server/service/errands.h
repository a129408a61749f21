#pragma once

// What a client can ask of a dataset outside any stream. Workers do it, and `answer` then runs on
// the event loop. Both throw ConfigError for samples that the dataset lacks.

#include <functional>

#include "proto/protocol.pb.h"
#include "server/stream/workshop.h"

namespace stoker {

using Answer = std::function<void(const proto::DaemonMessage&)>;

void fetch_sample(Workshop& workshop, const std::shared_ptr<const SamplePipeline>& pipeline,
                  std::int64_t sample, const Answer& answer);
void inspect_samples(Workshop& workshop, const std::shared_ptr<const SamplePipeline>& pipeline,
                     std::int64_t first, int count, const Answer& answer);

}  // namespace stoker
