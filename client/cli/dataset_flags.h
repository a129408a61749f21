#pragma once

#include "client/cli/commands.h"
#include "stoker/dataset.h"

namespace stoker {

/// The kind follows from the path. Throws ConfigError, also for a flag that does not apply to it.
Dataset dataset_at(const std::filesystem::path& path, const DatasetFlags& flags);

/// A message that speaks of Python's arguments gets the flags for them.
std::string with_flags(const std::string& message);

}  // namespace stoker
