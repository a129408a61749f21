#include "common/text.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/locale/encoding_utf.hpp>

#include "common/listing.h"

namespace stoker {

namespace {

constexpr std::pair<std::string_view, std::string_view> kInvisible[] = {
    {"\u00a0", "\\u00a0"}, {"\u202f", "\\u202f"}, {"\u200b", "\\u200b"}, {"\ufeff", "\\ufeff"}};

}  // namespace

bool is_utf8(std::string_view bytes) {
  unsigned char bits = 0;
  for (const char byte : bytes) bits |= byte;
  return bits < 0x80 ||
         boost::locale::conv::utf_to_utf<char>(bytes.begin(), bytes.end()).size() == bytes.size();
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

std::string in_quotes(std::string_view text) {
  constexpr std::size_t kMaxBytes = 80;
  std::size_t kept = std::min(text.size(), kMaxBytes);
  // Not within a character.
  while (kept > 0 && kept < text.size() && (text[kept] & 0xc0) == 0x80) --kept;
  std::string shown = as_text(std::string(text.substr(0, kept)));
  for (const auto& [character, spelling] : kInvisible)
    boost::replace_all(shown, character, spelling);
  boost::replace_all(shown, "\t", "\\t");
  boost::replace_all(shown, "\n", "\\n");
  std::ranges::replace_if(shown, [](unsigned char byte) { return byte < ' '; }, '?');
  return "'" + shown + (kept < text.size() ? "...'" : "'");
}

bool has_invisible(std::string_view text) {
  return std::ranges::any_of(kInvisible, [&](const auto& invisible) {
    return text.find(invisible.first) != std::string_view::npos;
  });
}

void append_entries(const std::string& text, std::vector<const char*>& entries) {
  for_each_entry(text, [&](std::string_view entry, std::int64_t /*number*/) {
    entries.push_back(entry.data());
  });
}

}  // namespace stoker
