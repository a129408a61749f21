#pragma once

#include <memory>
#include <span>

#include "client/cli/commands.h"
#include "client/src/description/dataset_state.h"
#include "proto/pipeline_file.pb.h"

namespace stoker {

/// What check, preview and bench are to work on.
class Workload {
 public:
  /// Throws ConfigError.
  Workload(const WorkloadOptions& options, const char* default_preset);

  /// With the transforms and the finish as they are now.
  std::shared_ptr<DatasetState> dataset() const;

  proto::PipelineFile pipeline;
  Caller caller;

 private:
  DatasetState::Held held_;
};

/// Its path, or where samples have none, its number.
std::string sample_name(const ListedSamples& samples, std::int64_t sample);
/// With the names of the listing's classes, if it has any.
std::string label_text(const proto::Listing& listing, std::int64_t label);
std::string label_text(const proto::Listing& listing, std::span<const float> values);

}  // namespace stoker
