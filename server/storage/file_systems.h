#pragma once

#include <cstdint>
#include <string_view>

namespace stoker::storage {

/// Whether it is that of a network or parallel file system.
bool is_shared_device(std::uint64_t device);

/// By the name that a mount has for its type, such as "nfs4" or "fuse.sshfs".
bool is_shared_type(std::string_view type);

}  // namespace stoker::storage
