#pragma once

// All give absolute paths, since the daemon has a working folder of its own, and throw
// ConfigError. A URL is passed on, and the daemon finds out whether it exists.

#include <filesystem>
#include <string>
#include <vector>

namespace stoker {

bool names_url(const std::filesystem::path& path);

std::string existing(const std::filesystem::path& path);
std::vector<std::string> all_existing(const std::vector<std::filesystem::path>& paths);

/// Each pattern may have ranges such as {000..127}, lists such as {a,b}, and a shell's wildcards,
/// whose matches are sorted. Each of its expansions must name at least one file. In a URL, the
/// wildcards are left to the daemon.
std::vector<std::string> matching(const std::vector<std::filesystem::path>& patterns);

}  // namespace stoker
