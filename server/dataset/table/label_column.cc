#include "server/dataset/table/label_column.h"

#include <algorithm>

#include "common/cells.h"
#include "common/fail.h"
#include "common/text.h"
#include "server/dataset/table/label_doubts.h"

namespace stoker::dataset {

void check_text_cell(std::string_view cell, const Columns& columns, std::size_t column,
                     bool may_be_list) {
  if (cell.starts_with(kNoTextMark) || (cell.starts_with(kListMark) && !may_be_list)) {
    fail<ConfigError>("column {} has {}, where text{} is due", columns.name(column),
                      cell[0] == kListMark ? "a list" : "a dict, bytes or nested lists",
                      may_be_list ? ", a number or a list of those" : "");
  }
  if (is_utf8(cell)) return;
  fail<ConfigError>("{} is not UTF-8 (column {}); save the list in that encoding", in_quotes(cell),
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
  const bool is_list = cell.starts_with(kListMark);
  cell.remove_prefix(is_list ? 1 : 0);
  has_any_ = has_any_ || !cell.empty();
  if (is_list) {
    const bool has_names = !spec_.classes().empty() ||
                           !value_in(cell.substr(0, cell.find(kItemSeparator))).has_value();
    texts_.is_multi_hot = texts_.is_multi_hot || (has_names && present_.size() == 1);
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
  warn_of_lookalikes(listing, warnings);
  return warnings;
}

std::string LabelColumns::remedy() const {
  if (!is_guessed_) {
    return taken_.size() == 1 && !outline_.is_text_list && !texts_.is_multi_hot &&
                   texts_.entries.find(kItemSeparator) != std::string::npos
               ? "; if the lists hold the numbers of classes, pass label_separator=','"
               : "";
  }
  return fmt::format(
      ". The label's columns were guessed; name them with label=, which lets numbers be missing, "
      "or pass text= or mask=; {}",
      columns_.all());
}

}  // namespace stoker::dataset
