#include "client/src/epochs/node_share.h"

#include <algorithm>

#include "client/src/connection/discovery.h"

namespace stoker {
namespace {

/// The ranks below `trainer.size` that have the same daemon as `trainer`, itself included.
std::vector<int> trainers_of_same_daemon(Placement::Local trainer, int daemons) {
  std::vector<int> others;
  for (int other = 0; other < trainer.size; ++other) {
    if (daemon_for({other, trainer.size}, daemons) == daemon_for(trainer, daemons)) {
      others.push_back(other);
    }
  }
  return others;
}

}  // namespace

NodeShare node_share(const Placement& placement, int replicas, const proto::Welcome& daemon) {
  if (replicas == 1 && placement.local &&
      std::ssize(placement.host_ranks) == placement.local->size) {
    if (placement.host_ranks[placement.local->rank] != placement.rank) {
      fail<ConfigError>(
          "shuffle=\"node\" takes each node's ranks from the launcher, but this trainer is rank {} "
          "and was launched as {}; keep the launcher's ranks, or use shuffle=True",
          placement.rank, placement.host_ranks[placement.local->rank]);
    }
    NodeShare share{placement.rank, trainers_of_same_daemon(*placement.local, daemon.host_size())};
    for (int& rank : share.ranks) rank = placement.host_ranks[rank];
    std::ranges::sort(share.ranks);
    return share;
  }
  const Placement::Local shard{placement.rank / replicas, placement.world_size / replicas};
  // Where equal runs cannot be the nodes, a shard for each trainer at least stays on its node.
  const bool is_even = shard.size % daemon.size() == 0;
  return {shard.rank, trainers_of_same_daemon(shard, is_even ? daemon.size() : shard.size)};
}

}  // namespace stoker
