#pragma once

// The leader has all daemons list a tree, each some of its class folders. The others ask for the
// result, along a tree of their own so that no daemon sends it more than a few times. Whatever a
// daemon gets from another, or from a saved listing, it checks against its own file system.

#include <memory>

#include "server/cluster/cluster.h"
#include "server/dataset/dataset.h"
#include "server/dataset/file.h"
#include "server/dataset/folder_scan.h"
#include "server/system/counters.h"

namespace stoker {

struct Opened {
  std::shared_ptr<const Dataset> dataset;
  /// Another than the leader's, as on a node's local disk.
  bool is_own_copy = false;
  Stamp root_stamp = kNoStamp;
  std::shared_ptr<const proto::Snapshot> snapshot;

  /// For a daemon that asks how this one sees the dataset.
  proto::PeerReply to_reply(std::uint64_t known_fingerprint) const;
};

/// Opens datasets as they are now. Its calls block, and are for any thread but the event loop's.
class Opener {
 public:
  Opener(Cluster& cluster, Counters& counters) : cluster_(cluster), counters_(counters) {}

  /// Gives `known` again if that is current. Throws ConfigError, also if this node sees other data
  /// than the rest.
  Opened open(const proto::Dataset& spec, const std::shared_ptr<const Dataset>& known) const;
  /// The dataset that the content makes up, as only this node has it.
  Opened open_given(const std::string& name, proto::Content content) const;
  proto::PeerReply scan(const proto::PeerRequest::Scan& request) const;

 private:
  std::shared_ptr<const Dataset> open_files(const proto::Dataset& spec) const;
  Opened open_folder(const proto::Dataset& spec, const std::shared_ptr<const Dataset>& known) const;
  void scan_together(const std::string& root, FolderScan& scan) const;
  /// Empty for the leader, and if the daemon that is asked cannot say.
  proto::PeerReply ask_upwards(const proto::Dataset& spec, std::uint64_t known_fingerprint) const;

  Cluster& cluster_;
  Counters& counters_;
};

}  // namespace stoker
