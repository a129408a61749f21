#pragma once

#include <string_view>

// Every kind of table is read as cells of text, so that all give the same samples. These bytes,
// which text does not have, spell what a JSON value or a data frame's cell can be besides.

namespace stoker {

/// Stands between the items of a list, and between the columns of a label.
inline constexpr char kItemSeparator = '\x1f';
/// Begins a list.
inline constexpr char kListMark = '\x1e';
/// In the place of what has no text, such as a dict.
inline constexpr char kNoTextMark = '\x1d';

inline bool is_reserved(char byte) {
  return byte == '\0' || (byte >= kNoTextMark && byte <= kItemSeparator);
}

/// An empty text has one item.
template <class Visit>
void for_each_item(std::string_view text, const Visit& visit, char separator = kItemSeparator) {
  for (std::size_t at = 0; at <= text.size();) {
    const std::string_view item = text.substr(at, text.find(separator, at) - at);
    visit(item);
    at += item.size() + 1;
  }
}

}  // namespace stoker
