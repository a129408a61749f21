#pragma once

// Both throw ConfigError.

#include <filesystem>

#include "proto/pipeline_file.pb.h"

namespace stoker {

void write_pipeline_file(const std::filesystem::path& path, const proto::Pipeline& pipeline,
                         bool pin_memory);
proto::PipelineFile read_pipeline_file(const std::filesystem::path& path);

}  // namespace stoker
