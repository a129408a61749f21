#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace stoker {

/// An empty variable counts as unset.
std::optional<std::string> env_text(const char* name);
/// Throws ConfigError if the variable is set to anything but a whole number.
std::optional<int> env_integer(const char* name);

std::string host_name();
/// Such as ~/.cache/stoker. It need not exist, nor be writable.
std::filesystem::path user_cache_folder();

/// All but the standard streams and `kept`.
void close_inherited_descriptors(int kept = -1);

}  // namespace stoker
