#pragma once

#include <map>
#include <memory>

#include "server/cluster/peer_timeouts.h"
#include "server/service/catalog.h"
#include "server/stream/read_ahead.h"

namespace stoker::service {

/// Answers other daemons' requests for the files and seek indexes that this one owns. A request
/// names its sources, so it needs no trainer on this node. For the event loop only.
class Lender {
 public:
  Lender(system::EventLoop& loop, cluster::Cluster& cluster, Catalog& catalog, cache::Cache& cache,
         stream::ReadAhead& read_ahead, cluster::PeerTimeouts& timeouts, system::Counters& counters)
      : loop_(loop),
        cluster_(cluster),
        catalog_(catalog),
        cache_(cache),
        read_ahead_(read_ahead),
        timeouts_(timeouts),
        counters_(counters) {}

  void answer(cluster::Cluster::RequestId asker, const proto::PeerRequest::Borrow& request);
  /// Drops the datasets that nobody has asked for of late, so the cache knows that they are unused.
  void tidy();

 private:
  class Sources;

  struct Lent {
    std::shared_ptr<Sources> sources;
    cluster::PeerTimeouts::Time last_use;
  };

  /// `reply` has what is known of the dataset.
  void lend(cluster::Cluster::RequestId asker, const proto::PeerRequest::Borrow& request,
            proto::PeerReply reply);

  system::EventLoop& loop_;
  cluster::Cluster& cluster_;
  Catalog& catalog_;
  cache::Cache& cache_;
  stream::ReadAhead& read_ahead_;
  cluster::PeerTimeouts& timeouts_;
  system::Counters& counters_;
  /// By the cache's group, and its variant on the disk.
  std::map<std::pair<std::string, std::int64_t>, Lent> lent_;
};

}  // namespace stoker::service
