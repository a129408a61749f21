#pragma once

#include <memory>

#include "proto/dataset.pb.h"
#include "server/dataset/dataset.h"

namespace stoker::dataset {

/// A dataset whose samples are the tensors' rows. Throws ConfigError.
std::shared_ptr<Dataset> hold_tensors(const std::string& name, proto::Content::Tensors tensors);

}  // namespace stoker::dataset
