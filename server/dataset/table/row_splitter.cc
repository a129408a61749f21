#include "server/dataset/table/row_splitter.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include "common/text.h"
#include "server/dataset/folder_scan.h"
#include "server/dataset/labels.h"
#include "stoker/error.h"

namespace stoker::dataset {
namespace {

bool is_line_break(char byte) { return byte == '\n' || byte == '\r'; }

template <class Test>
std::size_t first_from(std::string_view text, std::size_t at, const Test& test) {
  while (at < text.size() && !test(text[at])) ++at;
  return at;
}

/// Of a text that is trimmed.
std::string_view first_word(std::string_view text) {
  return text.substr(0, first_from(text, 0, [](char byte) { return byte == ' ' || byte == '\t'; }));
}

Cells words_in(std::string_view text) {
  Cells words;
  for (text = trimmed(text); !text.empty(); text = trimmed(text.substr(words.back().size()))) {
    words.push_back(first_word(text));
  }
  return words;
}

/// Where the path ends that a line begins with.
std::size_t path_end(std::string_view line, bool takes_last_name) {
  std::size_t end = 0;
  for (std::string_view rest = line; !rest.empty() && (end == 0 || takes_last_name);) {
    const std::string_view word = first_word(rest);
    if (end == 0 ? has_image_extension(word) : has_folder_extension(word))
      end = word.end() - line.begin();
    rest = trimmed(rest.substr(word.size()));
  }
  return end > 0 ? end : first_word(line).size();
}

}  // namespace

std::size_t RowSplitter::split(std::string_view text, Cells& cells) {
  cells.clear();
  lines_ = 1;
  std::size_t end = 0;
  if (dialect_.separator == ' ') {
    end = first_from(text, 0, is_line_break);
    split_words(trimmed(text.substr(0, end)), cells);
  } else {
    end = split_cells(text, cells);
  }
  return std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size());
}

std::size_t RowSplitter::split_cells(std::string_view text, Cells& cells) {
  if (!unquoted_.empty()) unquoted_.clear();
  const char separator = dialect_.separator;
  for (std::size_t at = 0;; ++at) {
    at = first_from(text, at, [](char byte) { return byte != ' '; });
    const bool is_quoted = at < text.size() && text[at] == '"';
    if (const auto end = is_quoted ? take_quoted(text, at, cells) : std::nullopt) {
      at = *end;
    } else if (is_quoted && !dialect_.allows_stray_quotes) {
      throw ConfigError("a quotation mark is not closed, or has text behind it (column " +
                        std::to_string(cells.size()) + ")");
    } else {
      const std::size_t begin = at;
      at =
          first_from(text, at, [=](char byte) { return byte == separator || is_line_break(byte); });
      cells.push_back(trimmed(text.substr(begin, at - begin)));
    }
    if (at == text.size() || text[at] != separator) return at;
  }
}

std::optional<std::size_t> RowSplitter::take_quoted(std::string_view text, std::size_t quote,
                                                    Cells& cells) {
  std::size_t closing = text.find('"', quote + 1);
  bool has_quotes = false;
  while (closing != std::string_view::npos && text.substr(closing + 1).starts_with('"')) {
    has_quotes = true;
    closing = text.find('"', closing + 2);
  }
  if (closing == std::string_view::npos) return std::nullopt;
  const std::size_t end = first_from(text, closing + 1, [](char byte) { return byte != ' '; });
  if (end < text.size() && text[end] != dialect_.separator && !is_line_break(text[end])) {
    return std::nullopt;
  }
  std::string_view cell = text.substr(quote + 1, closing - quote - 1);
  const bool has_breaks = std::ranges::any_of(cell, is_line_break);
  if (has_breaks && has_other_rows(cell)) {
    if (dialect_.allows_stray_quotes) return std::nullopt;
    throw ConfigError("a cell runs over several lines; is a quotation mark not closed?");
  }
  if (has_breaks) lines_ += static_cast<int>(std::ranges::count(cell, '\n'));
  if (has_quotes || has_breaks) {
    std::string& plain = unquoted_.emplace_back(cell);
    boost::replace_all(plain, "\"\"", "\"");
    boost::replace_all(plain, "\r\n", "\n");
    cell = plain;
  }
  cells.push_back(cell);
  return end;
}

/// A quotation mark that opens one row's caption may be closed by another row's.
bool RowSplitter::has_other_rows(std::string_view cell) const {
  const char separator = dialect_.separator;
  std::size_t at = first_from(cell, 0, is_line_break);
  if (separator == '\t' || separator == '|')
    return cell.find(separator, at) != std::string_view::npos;
  while (at++ < cell.size()) {
    const std::size_t end =
        first_from(cell, at, [=](char byte) { return byte == separator || is_line_break(byte); });
    const bool is_cell = cell[at - 1] == separator || cell.substr(end).starts_with(separator);
    if (is_cell && has_image_extension(trimmed(cell.substr(at, end - at)))) return true;
    at = end;
  }
  return false;
}

void RowSplitter::split_words(std::string_view line, Cells& cells) const {
  while (!line.empty()) {
    const std::size_t closing = line.starts_with('"') ? line.find('"', 1) : std::string_view::npos;
    const bool is_last = !cells.empty() && cells.size() + 1 == dialect_.width;
    std::size_t end = 0;
    if (closing != std::string_view::npos && (!is_last || closing + 1 == line.size())) {
      end = closing + 1;
      cells.push_back(line.substr(1, closing - 1));
    } else {
      end = is_last                                      ? line.size()
            : cells.empty() && dialect_.begins_with_path ? path_end(line, !dialect_.width)
                                                         : first_word(line).size();
      cells.push_back(line.substr(0, end));
    }
    line = trimmed(line.substr(end));
    if (!dialect_.width) break;
  }
  if (line.empty()) return;
  const Cells words = words_in(line);
  if (std::ranges::all_of(words, [](auto word) { return number_in(word).has_value(); })) {
    cells.insert(cells.end(), words.begin(), words.end());
  } else {
    cells.push_back(line);
  }
}

}  // namespace stoker::dataset
