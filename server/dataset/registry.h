#pragma once

#include <memory>

#include "proto/dataset.pb.h"
#include "server/dataset/dataset.h"

namespace stoker::dataset {

/// Lists a dataset as it is now, on this node alone. Of a job's daemons only the leader may save
/// what it has listed. It blocks, and throws ConfigError.
using Factory = std::shared_ptr<Dataset> (*)(const proto::Dataset& spec, bool is_leader);

/// One of these at namespace scope makes the function serve a kind of message.
struct Registration {
  Registration(proto::Dataset::KindCase kind, Factory factory);
};

/// Calls the factory of the message's kind.
std::shared_ptr<Dataset> open_dataset(const proto::Dataset& spec, bool is_leader);

}  // namespace stoker::dataset
