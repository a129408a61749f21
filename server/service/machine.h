#pragma once

#include "proto/status.pb.h"
#include "server/cache/disk_folder.h"

namespace stoker::service {

/// For `stoker doctor`.
proto::Machine describe_machine(const cache::DiskOptions& disk);

}  // namespace stoker::service
