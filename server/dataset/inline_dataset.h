#pragma once

// Datasets that come from the trainer. All throw ConfigError.

#include <functional>
#include <map>
#include <memory>

#include "proto/dataset.pb.h"
#include "server/dataset/dataset.h"
#include "server/dataset/progress.h"

namespace stoker::dataset {

/// Where the stored parts of a content come from.
struct PartSource {
  /// By their fingerprints and messages, those that this daemon has open.
  std::map<std::pair<std::uint64_t, std::string>, std::shared_ptr<const Dataset>> open_parts;
  std::function<std::shared_ptr<const Dataset>(const proto::Dataset&)> open;
};

/// What the client's content makes of an inline dataset, a table or a Mix.
std::shared_ptr<const Dataset> assemble(const proto::Dataset& spec, proto::Content content,
                                        const PartSource& source, Progress& progress);

inline constexpr const char* kPythonDatasetName = "a Python dataset";

/// Stands for samples that the trainer makes itself. It has a size and nothing else.
std::shared_ptr<Dataset> python_dataset(std::int64_t size);

}  // namespace stoker::dataset
