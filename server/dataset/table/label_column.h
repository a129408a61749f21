#pragma once

#include "server/dataset/labels.h"
#include "server/dataset/table/columns.h"

namespace stoker::dataset {

/// Throws ConfigError unless the cell is UTF-8 text, or where allowed, a list of such.
void check_text_cell(std::string_view cell, const Columns& columns, std::size_t column,
                     bool may_be_list);

/// Gathers the labels of a table's rows. It refers to its arguments.
class LabelColumns {
 public:
  /// Without a name in `spec`, the label is in the columns after the image's, and if there are
  /// none, in those before. `others` have another role. Throws ConfigError.
  LabelColumns(const ListSpec& spec, const Table::Outline& outline, const Columns& columns,
               std::span<const KeptRow> first_rows, const PathPattern& image,
               std::vector<std::size_t> others);

  /// Those of the first row.
  const std::vector<std::size_t>& taken() const { return taken_; }
  /// Throws ConfigError, without saying on which line.
  void append(const Cells& cells);
  /// Adds the labels to the listing, and returns warnings. Throws ConfigError.
  std::vector<std::string> finish(std::function<std::string(std::int64_t)> where,
                                  proto::Listing& listing);

 private:
  /// To go behind an error's message.
  std::string remedy() const;
  void guess_columns(std::size_t width, std::vector<std::size_t>& taken) const;
  void append_cell(std::string_view cell, std::size_t column);
  void append_names(std::string_view cell);
  void append_with_decimal_point(std::string_view cell, std::size_t column);

  const ListSpec& spec_;
  const Table::Outline& outline_;
  const Columns& columns_;
  std::span<const KeptRow> first_rows_;
  std::vector<std::size_t> others_;
  bool is_guessed_;
  std::size_t first_guessed_ = 0;
  std::vector<std::size_t> taken_;
  /// Those of the present row, since a guess takes as many as that has.
  std::vector<std::size_t> present_;
  LabelTexts texts_;
  bool has_any_ = false;
  bool has_lists_ = false;
  bool has_empty_list_ = false;
};

}  // namespace stoker::dataset
