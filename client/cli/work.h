#pragma once

#include <memory>

#include "client/cli/commands.h"
#include "client/src/dataset_state.h"
#include "proto/pipeline_file.pb.h"

namespace stoker {

/// What check, preview and bench are to work on.
struct Work {
  /// Throws ConfigError.
  Work(const WorkOptions& options, const char* default_preset);

  /// With the transforms and the finish as they are now.
  std::shared_ptr<DatasetState> dataset() const;
  /// A path, or for a sample without one, its number.
  std::vector<std::string> sample_names(const proto::Description& description) const;

  proto::PipelineFile pipeline;
  Caller caller;
};

}  // namespace stoker
