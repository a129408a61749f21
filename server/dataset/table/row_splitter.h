#pragma once

#include <deque>
#include <optional>
#include <string>

#include "server/dataset/table/table.h"

namespace stoker::dataset {

/// How the rows of a text list are written.
struct Dialect {
  /// A space stands for any run of blanks.
  char separator = ',';
  /// A cell whose quotes are not CSV's is taken as it stands.
  bool allows_stray_quotes = false;
  /// Between spaces: a row begins with a path, which may hold spaces.
  bool begins_with_path = true;
  /// Between spaces: the last of so many cells takes the rest of the row. Without a number, what
  /// follows the path is one cell unless it is all numbers.
  std::optional<std::size_t> width = std::nullopt;
};

class RowSplitter {
 public:
  explicit RowSplitter(const Dialect& dialect) : dialect_(dialect) {}

  /// Of the text's first row, with blanks trimmed. They hold until the next call, and point into
  /// the text. Returns the row's length with its line break. Throws ConfigError.
  std::size_t split(std::string_view text, Cells& cells);
  /// That the last row took.
  int lines() const { return lines_; }

 private:
  /// These return where the cell or the row ends.
  std::size_t split_cells(std::string_view text, Cells& cells);
  std::optional<std::size_t> take_quoted(std::string_view text, std::size_t quote, Cells& cells);
  void split_words(std::string_view line, Cells& cells) const;
  bool has_other_rows(std::string_view cell) const;

  Dialect dialect_;
  int lines_ = 1;
  std::deque<std::string> unquoted_;
};

}  // namespace stoker::dataset
