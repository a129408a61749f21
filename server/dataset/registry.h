#pragma once

#include <memory>

#include "proto/dataset.pb.h"
#include "server/dataset/dataset.h"
#include "server/dataset/progress.h"

namespace stoker::dataset {

class ShardIndexer;

struct Opening {
  /// Of a job's daemons only the leader may save what it has listed.
  bool is_leader;
  Progress& progress;
  /// Without one, this daemon reads all remote shards itself, and keeps nothing of them.
  const ShardIndexer* indexer = nullptr;
};

/// Lists a dataset as it is now, on this node alone. It blocks, and throws ConfigError.
using Factory = std::shared_ptr<Dataset> (*)(const proto::Dataset& spec, const Opening& how);

/// One of these at namespace scope makes the function serve a kind of message.
struct Registration {
  Registration(proto::Dataset::KindCase kind, Factory factory);
};

/// Calls the factory of the message's kind.
std::shared_ptr<Dataset> open_dataset(const proto::Dataset& spec, const Opening& how);

}  // namespace stoker::dataset
