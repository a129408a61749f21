#pragma once

#include <string>

#include "proto/status.pb.h"

namespace stoker::control {

/// In Prometheus's text format.
std::string to_metrics(const proto::JobStatus& job);

}  // namespace stoker::control
