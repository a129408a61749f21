#pragma once

// All give absolute paths, since the daemon has a working folder of its own, and throw
// ConfigError.

#include <filesystem>
#include <string>
#include <vector>

namespace stoker {

std::string existing(const std::filesystem::path& path);
std::vector<std::string> all_existing(const std::vector<std::filesystem::path>& paths);

/// Each pattern may have ranges such as {000..127}, lists such as {a,b}, and a shell's wildcards,
/// whose matches are sorted. Each of its expansions must name at least one file.
std::vector<std::string> matching(const std::vector<std::filesystem::path>& patterns);

}  // namespace stoker
