#pragma once

// The leader has all daemons list a tree, each some of its class folders. The others ask for the
// result, along a tree of their own so that no daemon sends it more than a few times. Whatever a
// daemon gets from another, or from a saved listing, it checks against its own file system.

#include <memory>

#include "server/cache/cache.h"
#include "server/cluster/cluster.h"
#include "server/dataset/dataset.h"
#include "server/dataset/folder_scan.h"
#include "server/dataset/inline_dataset.h"
#include "server/storage/source.h"
#include "server/system/counters.h"

namespace stoker::service {

struct Listed {
  std::shared_ptr<const dataset::Dataset> dataset;
  /// This node reads other files than the leader does, as from a local disk.
  bool is_own_copy = false;
  storage::Version root_version = storage::kNoVersion;
  std::shared_ptr<const proto::Snapshot> snapshot;

  /// For a daemon that asks how this one sees the dataset.
  proto::PeerReply to_reply(const proto::PeerRequest::List& request) const;
};

/// Opens datasets as they are now. Its calls block, and are for any thread but the event loop's.
class Opener {
 public:
  Opener(cluster::Cluster& cluster, cache::Cache& cache, system::Counters& counters)
      : cluster_(cluster), cache_(cache), counters_(counters) {}

  /// Gives `known` again if that is current. Throws ConfigError, also if this node sees other data
  /// than the rest.
  Listed open(const proto::Dataset& spec, const std::shared_ptr<const dataset::Dataset>& known,
              dataset::Progress& progress) const;
  /// The dataset that the content makes up, as only this node has it.
  Listed open_inline(const proto::Dataset& spec, proto::Content content, dataset::PartSource parts,
                     dataset::Progress& progress) const;
  /// Does a share of the leader's work: a Scan or a ScanShard.
  proto::PeerReply scan(const proto::PeerRequest& request) const;

 private:
  Listed open_folder(const proto::Dataset& spec,
                     const std::shared_ptr<const dataset::Dataset>& known,
                     dataset::Progress& progress) const;
  void scan_together(const std::string& root, dataset::FolderScan& scan) const;
  /// Asks this daemon's parent in the tree of daemons for its listing. Empty for the leader, and if
  /// the parent does not answer.
  proto::PeerReply ask_parent(const proto::Dataset& spec, std::uint64_t known_fingerprint,
                              bool wants_shards = false) const;

  cluster::Cluster& cluster_;
  cache::Cache& cache_;
  system::Counters& counters_;
};

}  // namespace stoker::service
