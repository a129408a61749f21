#pragma once

#include "server/cluster/cluster.h"
#include "server/cluster/patience.h"
#include "server/stream/gauges.h"
#include "server/stream/read_ahead.h"
#include "server/stream/replica_group.h"
#include "server/stream/worker_pool.h"
#include "server/system/counters.h"

namespace stoker {

/// What all the streams of a daemon share.
struct Workshop {
  Workshop(EventLoop& loop, Cache& cache, Cluster& cluster, int threads)
      : loop(loop), cache(cache), cluster(cluster), workers(threads, numa) {}

  EventLoop& loop;
  Cache& cache;
  Cluster& cluster;
  Patience patience{cluster.size()};
  Counters counters;
  int open_streams = 0;
  ReplicaGroup::Registry replica_groups;
  ReadAhead read_ahead;
  Numa numa;
  WorkerPool workers;
  NodeGauges gauges{workers.threads()};
};

}  // namespace stoker
