#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stoker {

bool is_utf8(std::string_view bytes);
/// Reports are text, and a path may be any bytes. Unless they are UTF-8, all but ASCII becomes '?'.
std::string as_text(std::string bytes);
std::string_view without_bom(std::string_view text);
/// Without spaces and tabs at its ends.
inline std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ') || text.starts_with('\t')) text.remove_prefix(1);
  while (text.ends_with(' ') || text.ends_with('\t')) text.remove_suffix(1);
  return text;
}
/// For a message: in quotation marks, cut if it is long, and with what does not print spelled out.
std::string in_quotes(std::string_view text);
/// Whether it has a no-break space, or a character without width.
bool has_invisible(std::string_view text);
/// The entries of a text in which each is ended by a zero byte. They point into it.
void append_entries(const std::string& text, std::vector<const char*>& entries);

}  // namespace stoker
