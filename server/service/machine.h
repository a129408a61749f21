#pragma once

#include "proto/status.pb.h"

namespace stoker::service {

/// For `stoker doctor`.
proto::Machine describe_machine();

}  // namespace stoker::service
