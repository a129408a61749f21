#include "server/dataset/list_rows.h"

#include <algorithm>
#include <boost/spirit/home/x3.hpp>

#include "server/dataset/folder_scan.h"
#include "server/dataset/labels.h"
#include "stoker/error.h"

namespace stoker::dataset {
namespace {

namespace x3 = boost::spirit::x3;

constexpr std::string_view kBlanks = " \t";

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::vector<std::string_view> words_in(std::string_view text) {
  std::vector<std::string_view> words;
  for (text = trimmed(text); !text.empty(); text = trimmed(text.substr(words.back().size()))) {
    words.push_back(text.substr(0, text.find_first_of(kBlanks)));
  }
  return words;
}

}  // namespace

bool ListRows::next(std::vector<std::string>& cells) {
  cells.clear();
  while (cells.empty() && !rest_.empty()) {
    line_ = next_line_;
    const char* begin = rest_.data();
    separator_ == ' ' ? read_path_and_label(cells) : read_cells(cells);
    rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : std::min<std::size_t>(rest_.size(), 1));
    next_line_ += std::max(static_cast<int>(std::count(begin, rest_.data(), '\n')), 1);
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
  }
  return !cells.empty();
}

void ListRows::read_cells(std::vector<std::string>& cells) {
  const auto keep_plain = [&](auto& context) {
    cells.emplace_back(trimmed({x3::_attr(context).begin(), x3::_attr(context).end()}));
  };
  const auto begin_quoted = [&](auto& /*context*/) { cells.emplace_back(); };
  const auto keep_quoted = [&](auto& context) { cells.back() += x3::_attr(context); };
  const auto separator = x3::lit(separator_);
  const auto spaces = *x3::lit(' ');
  const auto quoted = spaces >> x3::lit('"')[begin_quoted] >>
                      *((~x3::char_('"'))[keep_quoted] | ('"' >> x3::char_('"')[keep_quoted])) >>
                      '"' >> spaces;
  const auto plain = !(spaces >> '"') >> x3::raw[*(x3::char_ - separator - x3::eol)][keep_plain];

  const char* at = rest_.begin();
  if (!x3::parse(at, rest_.end(), (quoted | plain) % separator >> &(x3::eol | x3::eoi))) {
    throw ConfigError("a quotation mark is not closed, or has text behind it");
  }
  rest_ = {at, rest_.end()};
}

void ListRows::read_path_and_label(std::vector<std::string>& cells) {
  const std::string_view whole = rest_.substr(0, rest_.find_first_of("\r\n"));
  rest_.remove_prefix(whole.size());
  const std::string_view line = trimmed(whole);
  if (line.empty()) return;

  std::size_t path_end = line.starts_with('"') ? line.find('"', 1) + 1 : 0;
  if (path_end > 0) {
    cells.emplace_back(line.substr(1, path_end - 2));
  } else {
    const auto words = words_in(line);
    const auto named = std::find_if(words.rbegin(), words.rend(), has_image_extension);
    path_end = (named == words.rend() ? words.front() : *named).end() - line.begin();
    cells.emplace_back(line.substr(0, path_end));
  }
  const auto words = words_in(line.substr(path_end));
  if (std::ranges::all_of(words, [](auto word) { return number_in(word).has_value(); })) {
    cells.insert(cells.end(), words.begin(), words.end());
  } else {
    cells.emplace_back(trimmed(line.substr(path_end)));
  }
}

}  // namespace stoker::dataset
