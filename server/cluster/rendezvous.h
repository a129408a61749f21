#pragma once

#include <map>
#include <string>

#include "server/cluster/cluster.h"

namespace stoker::cluster {

/// Relays rank 0's value, such as an NCCL id, to all trainers of a job. It is given out only while
/// every rank is waiting, and then forgotten, so a restarted job never gets a stale one.
class Rendezvous {
 public:
  explicit Rendezvous(Cluster& cluster) : cluster_(cluster) {}

  void join(Cluster::RequestId asker, const proto::Join& join);
  void leave(Cluster::RequestId asker);

 private:
  struct Member {
    Cluster::RequestId asker;
    proto::Join join;
  };

  void refuse(Cluster::RequestId asker, const std::string& cause);

  Cluster& cluster_;
  /// By key, then by rank.
  std::map<std::string, std::map<int, Member>> waiting_;
};

}  // namespace stoker::cluster
