#include "common/text.h"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>

namespace stoker {

bool is_utf8(const std::string& bytes) {
  return boost::locale::conv::utf_to_utf<char>(bytes).size() == bytes.size();
}

std::string as_text(std::string bytes) {
  if (!is_utf8(bytes)) {
    std::ranges::replace_if(bytes, [](unsigned char byte) { return byte >= 0x80; }, '?');
  }
  return bytes;
}

std::string_view without_bom(std::string_view text) {
  return text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

void append_entries(const std::string& text, std::vector<const char*>& entries) {
  for (std::size_t at = 0; at < text.size(); at = std::min(text.find('\0', at), text.size()) + 1) {
    entries.push_back(&text[at]);
  }
}

}  // namespace stoker
