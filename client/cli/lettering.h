#pragma once

// A font of five by seven dots for ASCII, since a cluster's node may have no other.

#include <string>
#include <vector>

namespace stoker {

/// With the space to the next letter and the next line.
inline constexpr int kLetterWidth = 6;
inline constexpr int kLetterHeight = 9;

bool has_dot(char letter, int x, int y);

/// Each character beyond ASCII becomes a question mark. A text that does not fit ends in dots.
std::vector<std::string> wrapped(const std::string& text, std::size_t letters, std::size_t lines);

}  // namespace stoker
