#pragma once

#include <memory>

#include "proto/pipeline.pb.h"
#include "server/dataset/dataset.h"

namespace stoker {

/// Indexes the shards, or those that have changed since their index was saved. Throws ConfigError.
std::shared_ptr<Dataset> open_web_dataset(const proto::Dataset::WebDataset& spec, bool saves_index);

}  // namespace stoker
