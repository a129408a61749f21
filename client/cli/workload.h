#pragma once

#include <memory>

#include "client/cli/commands.h"
#include "client/src/description/dataset_state.h"
#include "proto/pipeline_file.pb.h"

namespace stoker {

/// What check, preview and bench are to work on.
struct Workload {
  /// Throws ConfigError.
  Workload(const WorkloadOptions& options, const char* default_preset);

  /// With the transforms and the finish as they are now.
  std::shared_ptr<DatasetState> dataset() const;

  proto::PipelineFile pipeline;
  Caller caller;
};

/// Its path, or where samples have none, its number.
std::string sample_name(const std::vector<std::string>& paths, std::int64_t sample);

}  // namespace stoker
