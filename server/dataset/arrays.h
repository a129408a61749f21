#pragma once

// Datasets whose samples are the rows of some arrays. Both throw ConfigError.

#include <memory>

#include "proto/pipeline.pb.h"
#include "server/dataset/dataset.h"

namespace stoker {

std::shared_ptr<Dataset> open_arrays(const proto::Dataset::Arrays& spec);
std::shared_ptr<Dataset> hold_tensors(const std::string& name, proto::Content::Tensors tensors);

}  // namespace stoker
