#pragma once

#include <memory>

#include "proto/pipeline.pb.h"
#include "server/dataset/dataset.h"

namespace stoker {

/// Window i of a file is its tokens from i * seq_len on, as "input", and one further, as "target".
/// Throws ConfigError.
std::shared_ptr<Dataset> open_tokens(const proto::Dataset::Tokens& spec);

}  // namespace stoker
