#pragma once

// Datasets that come from the trainer. Both throw ConfigError.

#include <functional>
#include <memory>

#include "proto/dataset.pb.h"
#include "server/dataset/dataset.h"

namespace stoker::dataset {

using OpenStored = std::function<std::shared_ptr<const Dataset>(const proto::Dataset&)>;

std::shared_ptr<Dataset> assemble(const std::string& name, proto::Content content,
                                  const OpenStored& open_stored);

inline constexpr const char* kPythonDatasetName = "a Python dataset";

/// Stands for samples that the trainer makes itself. It has a size and nothing else.
std::shared_ptr<Dataset> python_dataset(std::int64_t size);

}  // namespace stoker::dataset
