#include "server/dataset/table/columns.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <charconv>

#include "common/fail.h"
#include "common/text.h"

namespace stoker::dataset {
namespace {

std::optional<std::size_t> digits_in(std::string_view text) {
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::string_view title_named(std::string_view argument) {
  return argument.substr(argument.starts_with("##") ? 1 : 0);
}

/// Calls `visit` with each title that the arguments name, and with the whole argument.
template <class Visit>
void for_each_title(const ListSpec& spec, const Visit& visit) {
  const auto add = [&](std::string_view argument) {
    if (!argument.empty() && !number_named(argument)) visit(title_named(argument), argument);
  };
  for (const std::string& argument : spec.label()) add(argument);
  add(spec.text());
  for (const std::string_view argument : {spec.image().c_str(), spec.mask().c_str()}) {
    if (!PathPattern::is_pattern(argument)) {
      add(argument);
      continue;
    }
    const PathPattern pattern(argument);
    for (const PathPattern::Field& field : pattern.fields()) {
      if (!digits_in(field.name)) visit(field.name, argument);
    }
  }
}

}  // namespace

bool guesses_label(const ListSpec& spec) {
  return spec.label().empty() && !spec.has_no_label() &&
         (!spec.label_separator().empty() || (spec.text().empty() && spec.mask().empty()));
}

bool names_columns(const ListSpec& spec) {
  return !spec.image().empty() || !guesses_label(spec) || !spec.label_separator().empty();
}

std::optional<std::size_t> number_named(std::string_view argument) {
  return argument.starts_with('#') ? digits_in(argument.substr(1)) : std::nullopt;
}

bool names_titles(const ListSpec& spec) {
  bool has_any = false;
  for_each_title(spec, [&](auto, auto) { has_any = true; });
  return has_any;
}

bool has_named_titles(const ListSpec& spec, const Cells& row) {
  bool has_all = names_titles(spec);
  for_each_title(spec, [&](std::string_view title, std::string_view argument) {
    has_all = has_all && std::ranges::count(row, title) + std::ranges::count(row, argument) > 0;
  });
  return has_all;
}

bool has_word_among(std::string_view title, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](auto word) { return boost::icontains(title, word); });
}

PathPattern::PathPattern(std::string_view pattern) {
  constexpr std::size_t kMaxWidth = 255;
  const auto refuse = [&] {
    fail<ConfigError>("{} is no pattern such as '{{id}}.png' or '{{id:06d}}.png'",
                      in_quotes(pattern));
  };
  for (std::string_view rest = pattern; !rest.empty();) {
    const bool is_doubled = rest.starts_with("{{") || rest.starts_with("}}");
    if (is_doubled || !rest.starts_with('{')) {
      after_ += rest[0];
      rest.remove_prefix(is_doubled ? 2 : 1);
      continue;
    }
    const std::size_t closing = rest.find('}');
    if (closing == std::string_view::npos || closing == 1) refuse();
    std::string_view name = rest.substr(1, closing - 1);
    rest.remove_prefix(closing + 1);
    std::size_t width = 0;
    if (const std::size_t colon = name.rfind(":0"); colon != std::string_view::npos) {
      std::string_view digits = name.substr(colon + 2);
      digits.remove_prefix(digits.starts_with('>') ? 1 : 0);
      digits.remove_suffix(digits.ends_with('d') ? 1 : 0);
      width = digits_in(digits).value_or(kMaxWidth + 1);
      if (width > kMaxWidth) refuse();
      name = name.substr(0, colon);
    }
    fields_.push_back({std::exchange(after_, {}), std::string(name), width});
  }
  if (fields_.empty()) refuse();
}

bool PathPattern::uses(std::size_t column) const {
  return std::ranges::count(fields_, column, &Field::column) > 0;
}

void PathPattern::fill(const Cells& cells, std::string& path) const {
  path.clear();
  for (const Field& field : fields_) {
    const std::string_view cell = cell_in(cells, field.column);
    path.append(field.before).append(field.width - std::min(cell.size(), field.width), '0');
    path.append(cell);
  }
  path.append(after_);
  std::ranges::replace(path, '\\', '/');
}

Columns::Columns(const Table::Outline& outline, std::span<const KeptRow> first_rows)
    : outline_(outline), first_rows_(first_rows) {
  for (const KeptRow& row : first_rows) width_ = std::max(width_, row.texts.size());
}

std::string_view Columns::title(std::size_t column) const {
  return column < outline_.titles.size() ? outline_.titles[column] : std::string_view();
}

std::size_t Columns::find(const char* parameter, std::string_view argument) const {
  const auto number = number_named(argument);
  return number ? find_number(parameter, *number) : find_title(parameter, title_named(argument));
}

PathPattern Columns::find_path(const char* parameter, std::string_view argument) const {
  const auto& titles = outline_.titles;
  if (!PathPattern::is_pattern(argument) || std::ranges::count(titles, argument) > 0) {
    return PathPattern(find(parameter, argument));
  }
  PathPattern pattern(title_named(argument));
  for (PathPattern::Field& field : pattern.fields()) {
    const auto number = digits_in(field.name);
    field.column = number && std::ranges::count(titles, field.name) == 0
                       ? find_number(parameter, *number)
                       : find_title(parameter, field.name);
  }
  return pattern;
}

std::size_t Columns::find_title(const char* parameter, std::string_view title) const {
  const auto& titles = outline_.titles;
  const auto count = std::ranges::count(titles, title);
  if (count == 1) return std::ranges::find(titles, title) - titles.begin();
  if (count > 1) {
    fail<ConfigError>("it has {} columns named {}; give {}= the number of one", count,
                      in_quotes(title), parameter);
  }
  fail<ConfigError>("it has no column {} for {}=; {}", in_quotes(title), parameter, all());
}

std::size_t Columns::find_number(const char* parameter, std::size_t number) const {
  if (number < size()) return number;
  // Such as a year.
  const std::string title = std::to_string(number);
  if (std::ranges::count(outline_.titles, title) > 0) return find_title(parameter, title);
  fail<ConfigError>("it has no column {} for {}=, counting from 0; {}", number, parameter, all());
}

std::string Columns::name(std::size_t column) const {
  return title(column).empty() ? std::to_string(column) : in_quotes(title(column));
}

std::string Columns::all() const {
  constexpr std::size_t kMaxShownBytes = 400;
  const bool has_titles = !outline_.titles.empty();
  std::string shown;
  for (std::size_t column = 0; column < size(); ++column) {
    if (shown.size() > kMaxShownBytes) {
      shown += fmt::format(" and {} more", size() - column);
      break;
    }
    shown += (column > 0 ? ", " : "") + name(column);
    if (has_titles || first_rows_.empty()) continue;
    shown += fmt::format(" ({})", in_quotes(cell_in(first_rows_[0].cells(), column)));
  }
  return fmt::format("{} {}", has_titles ? "its columns are" : "it has no header, and the columns",
                     shown);
}

}  // namespace stoker::dataset
