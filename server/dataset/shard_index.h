#pragma once

#include <vector>

#include "server/dataset/large_files.h"
#include "server/dataset/registry.h"
#include "server/dataset/shard_scan.h"

namespace stoker::dataset {

/// Indexing a remote shard means reading all of it, so the daemons divide that, and keep what they
/// have read. Calls block, and are for any thread.
class ShardIndexer {
 public:
  virtual ~ShardIndexer() = default;
  virtual int daemons() const = 0;
  /// What another daemon has of these shards. It may be empty.
  virtual std::vector<proto::ShardScan> scans_of_others() const = 0;
  /// As scan_remote_shard(), on the daemon that owns that number. `name` is the dataset's.
  virtual proto::ShardScan scan(const std::shared_ptr<const storage::LargeFile>& shard,
                                std::size_t number, const MemberChoice& choice,
                                const std::string& name) const = 0;
};

struct ShardIndex {
  /// As it was given or guessed.
  std::string label;
  /// One for each shard.
  std::vector<proto::ShardScan> scans;
};

/// Takes what it can from a saved listing, and saves the rest. The choice is as the user made it.
/// Throws ConfigError.
ShardIndex index_shards(const LargeFiles& shards, const std::string& name,
                        const MemberChoice& choice, const Opening& how);

}  // namespace stoker::dataset
