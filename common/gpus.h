#pragma once

#include <vector>

#include "proto/status.pb.h"

namespace stoker {

/// The GPUs that NVML shows this process; none where there is no driver. The first call may take
/// a second. Thread-safe.
std::vector<proto::Gpu> read_gpus();

}  // namespace stoker
