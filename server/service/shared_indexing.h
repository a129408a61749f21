#pragma once

#include "server/cache/cache.h"
#include "server/cluster/cluster.h"
#include "server/dataset/shard_index.h"

namespace stoker::service {

/// Waits for the reply for as long as the peer answers pings, since the work may take any time.
/// Gives an empty reply if it stops answering. For any thread but the event loop's.
proto::PeerReply ask_while_alive(cluster::Cluster& cluster, int peer, proto::PeerRequest request);

/// Has each remote shard of one dataset indexed by the daemon that will own its samples.
class SharedIndexing final : public dataset::ShardIndexer {
 public:
  /// `ask_for_scans` gives what another daemon has.
  SharedIndexing(cluster::Cluster& cluster, cache::Cache& cache,
                 std::function<proto::PeerReply()> ask_for_scans)
      : cluster_(cluster), cache_(cache), ask_for_scans_(std::move(ask_for_scans)) {}

  /// Does another daemon's share.
  static proto::PeerReply answer(const proto::PeerRequest::ScanShard& request, cache::Cache& cache);

  int daemons() const override { return cluster_.size(); }
  std::vector<proto::ShardScan> scans_of_others() const override;
  proto::ShardScan scan(const std::shared_ptr<const storage::LargeFile>& shard, std::size_t number,
                        const dataset::MemberChoice& choice,
                        const std::string& name) const override;

 private:
  cluster::Cluster& cluster_;
  cache::Cache& cache_;
  std::function<proto::PeerReply()> ask_for_scans_;
};

}  // namespace stoker::service
