#include "server/dataset/table/label_column.h"

#include <algorithm>
#include <cmath>

#include "common/cells.h"
#include "common/fail.h"
#include "common/text.h"
#include "server/dataset/table/label_doubts.h"

namespace stoker::dataset {

namespace {

/// Of a list as pandas writes it into a CSV file, such as ['a', 'b'] or [1 0]. None for other text.
std::optional<std::string> items_spelled_in(std::string_view cell) {
  if (!cell.ends_with(']')) return std::nullopt;
  std::string items;
  std::string_view rest = cell.substr(1, cell.size() - 2);
  while (rest.remove_prefix(std::min(rest.find_first_not_of(", "), rest.size())), !rest.empty()) {
    const bool is_quoted = rest[0] == '\'' || rest[0] == '"';
    const std::size_t end =
        is_quoted ? rest.find(rest[0], 1) : std::min(rest.find_first_of(", "), rest.size());
    if (is_quoted ? end == std::string_view::npos : !value_in(rest.substr(0, end)))
      return std::nullopt;
    items.append(is_quoted ? rest.substr(1, end - 1) : rest.substr(0, end))
        .push_back(kItemSeparator);
    rest.remove_prefix(end + (is_quoted ? 1 : 0));
  }
  return items.substr(0, items.size() - 1);
}

}  // namespace

void check_text_cell(std::string_view cell, const Columns& columns, std::size_t column,
                     bool may_be_list) {
  if (cell.starts_with(kNoTextMark) || (cell.starts_with(kListMark) && !may_be_list)) {
    fail<ConfigError>("column {} has {}, where text{} is due", columns.name(column),
                      cell[0] == kListMark ? "a list" : "a dict, bytes or nested lists",
                      may_be_list ? ", a number or a list of those" : "");
  }
  if (is_utf8(cell)) return;
  fail<ConfigError>("{} is not UTF-8 (column {}); save the list as UTF-8", in_quotes(cell),
                    columns.name(column));
}

LabelColumns::LabelColumns(const ListSpec& spec, const Table::Outline& outline,
                           const Columns& columns, std::span<const KeptRow> first_rows,
                           const PathPattern& image, std::vector<std::size_t> others)
    : spec_(spec),
      outline_(outline),
      columns_(columns),
      first_rows_(first_rows),
      others_(std::move(others)),
      is_guessed_(guesses_label(spec)) {
  texts_.may_be_missing = !is_guessed_;
  texts_.is_multi_hot = !spec.label_separator().empty();
  for (const std::string& argument : spec.label())
    taken_.push_back(columns.find("label", argument));
  present_ = taken_;
  if (!is_guessed_) return;
  const std::size_t last_of_image =
      std::ranges::max(image.fields(), {}, &PathPattern::Field::column).column;
  const std::size_t width = std::max(outline.titles.size(), first_rows.front().texts.size());
  // pandas writes its row numbers in a first column without a title, and may name it on reading.
  const bool has_row_numbers =
      !outline.titles.empty() && (columns.title(0).empty() || columns.title(0) == "Unnamed: 0");
  first_guessed_ = last_of_image + 1 < width ? last_of_image + 1 : has_row_numbers ? 1 : 0;
  guess_columns(width, taken_);
  if (texts_.is_multi_hot && taken_.size() > 1 && !outline.titles.empty()) {
    fail<ConfigError>("label_separator= needs label=, to name its column; {}", columns.all());
  }
}

void LabelColumns::guess_columns(std::size_t width, std::vector<std::size_t>& taken) const {
  taken.clear();
  for (std::size_t column = first_guessed_; column < width; ++column) {
    if (std::ranges::count(others_, column) == 0) taken.push_back(column);
  }
}

void LabelColumns::append(const Cells& cells) {
  if (is_guessed_) guess_columns(cells.size(), present_);
  for (const std::size_t column : present_) {
    append_cell(cell_in(cells, column), column);
    texts_.entries.push_back(kItemSeparator);
  }
  if (!present_.empty()) texts_.entries.pop_back();
  if (is_guessed_ || !present_.empty()) texts_.entries.push_back('\0');
}

void LabelColumns::append_cell(std::string_view cell, std::size_t column) {
  check_text_cell(cell, columns_, column, true);
  if (cell.find('\n') != std::string_view::npos) {
    fail<ConfigError>("a cell runs over several lines (column {}); is a quotation mark not closed?",
                      columns_.name(column));
  }
  const bool may_spell_list = outline_.is_text_list && cell.starts_with('[') &&
                              (!is_guessed_ || texts_.is_multi_hot) &&
                              std::ranges::count(spec_.classes(), cell) == 0;
  const std::optional<std::string> spelled = may_spell_list ? items_spelled_in(cell) : std::nullopt;
  const bool is_list = spelled || cell.starts_with(kListMark);
  if (is_list) cell = spelled ? std::string_view(*spelled) : cell.substr(1);
  has_any_ = has_any_ || !cell.empty();
  if (is_list) {
    bool has_names = !spec_.classes().empty();
    for_each_item(cell, [&](std::string_view item) { has_names = has_names || !value_in(item); });
    texts_.is_multi_hot = texts_.is_multi_hot || (has_names && present_.size() == 1);
    has_lists_ = true;
    has_empty_list_ = has_empty_list_ || cell.empty();
    texts_.entries.append(cell);
  } else if (!spec_.label_separator().empty()) {
    append_names(cell);
  } else if (outline_.is_text_list && spec_.classes().empty() &&
             cell.find(',') != std::string_view::npos) {
    append_with_decimal_point(cell, column);
  } else {
    texts_.entries.append(outline_.is_text_list ? cell : trimmed(cell));
  }
}

void LabelColumns::append_names(std::string_view cell) {
  const std::string& separator = spec_.label_separator();
  for (std::size_t at = 0; at < cell.size();) {
    const std::size_t end = std::min(cell.find(separator, at), cell.size());
    texts_.entries.append(trimmed(cell.substr(at, end - at))).push_back(kItemSeparator);
    at = end + separator.size();
  }
}

/// Semicolons are used where the comma is the decimal mark. Elsewhere, "1,2" may be two labels.
void LabelColumns::append_with_decimal_point(std::string_view cell, std::size_t column) {
  std::string pointed(cell);
  std::ranges::replace(pointed, ',', '.');
  const bool is_number = number_in(pointed).has_value();
  if (is_number && !outline_.has_decimal_commas) {
    fail<ConfigError>(
        "{} may be one number or two (column {}); write a decimal point, or pass "
        "label_separator=','",
        in_quotes(cell), columns_.name(column));
  }
  texts_.entries.append(is_number ? pointed : cell);
}

std::vector<std::string> LabelColumns::finish(std::function<std::string(std::int64_t)> where,
                                              proto::Listing& listing) {
  if (taken_.empty() && !is_guessed_) {
    if (spec_.classes().empty() && spec_.label_separator().empty()) return {};
    fail<ConfigError>("{}: classes= and label_separator= need a label; name it with label=; {}",
                      spec_.file(), columns_.all());
  }
  if (!has_any_ && spec_.classes().empty()) {
    if (taken_.empty()) return {};
    return {fmt::format(
        "column {} is empty in every row, so there are no labels; if that is meant, pass label=[]",
        columns_.name(taken_[0]))};
  }
  if (has_empty_list_ && !texts_.is_multi_hot) {
    fail<ConfigError>("{}: the label's lists differ in length, and one is empty{}", spec_.file(),
                      remedy());
  }
  texts_.where = std::move(where);
  texts_.in_column = [&](std::size_t item) {
    if (taken_.empty()) return std::string();
    return fmt::format(" (column {})", columns_.name(taken_[std::min(item, taken_.size() - 1)]));
  };
  *listing.mutable_classes() = spec_.classes();
  try {
    parse_labels(texts_, listing);
  } catch (const ConfigError& error) {
    fail<ConfigError>("{}{}", error.what(), remedy());
  }
  if (!spec_.classes().empty()) return {};

  std::vector<std::string> warnings;
  if (is_guessed_) {
    LabelGuess guess{columns_, first_rows_, taken_, {}, listing};
    for (std::size_t column = 0; column < first_guessed_; ++column) {
      if (std::ranges::count(others_, column) == 0) guess.ignored.push_back(column);
    }
    for (const auto doubt_about : {doubt_about_columns, doubt_about_classes}) {
      if (std::string doubt = doubt_about(guess); !doubt.empty()) return {std::move(doubt)};
    }
  }
  const auto is_missing = [](const std::string& name) {
    return std::isnan(value_in(name).value_or(0));
  };
  if (const auto gap = std::ranges::find_if(listing.classes(), is_missing);
      gap != listing.classes().end()) {
    warnings.push_back(fmt::format(
        "{} is a class, but may stand for a missing label; if it is a name, pass classes=",
        in_quotes(*gap)));
  }
  warn_of_lookalikes(listing, warnings);
  return warnings;
}

std::string LabelColumns::remedy() const {
  if (has_lists_ && taken_.size() == 1 && !texts_.is_multi_hot) {
    return "; if the lists hold the numbers of classes, pass label_separator=','";
  }
  if (!is_guessed_) return "";
  return fmt::format(
      ". The label's columns were guessed; name them with label=, which lets numbers be missing, "
      "or pass text= or mask=; {}",
      columns_.all());
}

}  // namespace stoker::dataset
