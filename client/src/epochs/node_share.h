#pragma once

#include <vector>

#include "common/launcher.h"
#include "proto/protocol.pb.h"

namespace stoker {

/// A trainer's place under a shuffle within nodes.
struct NodeShare {
  int rank = 0;
  /// Of all who share its daemon, ascending.
  std::vector<int> ranks;
};

/// All trainers of a job must come to the same groups without talking. So these follow from the
/// launcher where that names each host's ranks, and are otherwise equal runs of ranks.
NodeShare node_share(const Placement& placement, int replicas, const proto::Welcome& daemon);

}  // namespace stoker
