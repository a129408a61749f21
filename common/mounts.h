#pragma once

// The daemon opens the trainer's paths. In a container, those may name nothing for it, or other
// files, so the two compare what they see.

#include <cstdint>
#include <string>

#include "proto/protocol.pb.h"

namespace stoker {

/// Equal for processes that have the same mounts and the same root.
std::uint64_t own_mounts();

/// For the trainer. Adds nothing if there is no such file.
void add_path_check(const std::string& path, proto::Describe& request);

/// For the daemon. Throws ConfigError for what it lacks, and adds a warning for what differs.
void check_paths(const proto::Describe& request, proto::Description& description);

}  // namespace stoker
