#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stoker::dataset {

/// Splits a list into rows of cells, skipping blank rows. The text must outlive it.
class ListRows {
 public:
  /// With a space as the separator, a row is a path, which may hold spaces, and then its label.
  ListRows(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  /// False at the end. Cells are trimmed, and empty ones at the row's end are left out. Throws
  /// ConfigError, without saying where.
  bool next(std::vector<std::string>& cells);
  /// On which the last row began, counting from 1.
  int line() const { return line_; }

 private:
  void read_cells(std::vector<std::string>& cells);
  void read_path_and_label(std::vector<std::string>& cells);

  std::string_view rest_;
  char separator_;
  int line_ = 0;
  int next_line_ = 1;
};

}  // namespace stoker::dataset
