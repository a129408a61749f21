#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stoker {

bool is_utf8(const std::string& bytes);
/// Reports are text, and a path may be any bytes. Unless they are UTF-8, all but ASCII becomes '?'.
std::string as_text(std::string bytes);
std::string_view without_bom(std::string_view text);
/// The entries of a text in which each is ended by a zero byte. They point into it.
void append_entries(const std::string& text, std::vector<const char*>& entries);

}  // namespace stoker
