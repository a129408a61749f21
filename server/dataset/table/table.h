#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace stoker::proto {
class Table;
}

namespace stoker::dataset {

/// See common/cells.h.
using Cells = std::vector<std::string_view>;

/// A row that outlasts the reading of the next.
struct KeptRow {
  KeptRow(const Cells& cells, std::int64_t begins_at)
      : texts(cells.begin(), cells.end()), line(begins_at) {}

  Cells cells() const { return {texts.begin(), texts.end()}; }

  std::vector<std::string> texts;
  std::int64_t line;
};

/// A table's form and columns are told from so many rows.
inline constexpr std::size_t kProbedRows = 50;

/// Empty where the row has no such cell.
inline std::string_view cell_in(const Cells& cells, std::size_t column) {
  return column < cells.size() ? cells[column] : std::string_view();
}

inline void drop_empty_end(Cells& cells) {
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
}

/// Rows of cells, which are read once and in order.
class Table {
 public:
  struct Outline {
    /// Such as "text with commas".
    std::string form;
    /// Empty if it has none. More may come as rows are read.
    std::vector<std::string> titles = {};
    /// What line() counts.
    const char* unit = "line";
    bool is_text_list = false;
    bool has_decimal_commas = false;
    /// A warning, if the rows may be split wrongly.
    std::string doubt = {};
  };

  virtual ~Table() = default;

  const Outline& outline() const { return outline_; }
  /// False at the end. Blank rows and empty cells at a row's end are left out. The cells hold until
  /// the next call. Throws ConfigError, without saying where.
  virtual bool next(Cells& cells) = 0;
  /// Where the last row began, or went wrong.
  std::int64_t line() const { return line_; }

 protected:
  Outline outline_;
  std::int64_t line_ = 0;
};

class TextWindow;
struct Progress;

/// Whether a file of that name and beginning is JSON Lines, or one JSON list of rows.
bool is_json(std::string_view name, std::string_view beginning);
/// These refer to their arguments.
std::unique_ptr<Table> read_json_lines(TextWindow& text);
std::unique_ptr<Table> read_sent_table(const proto::Table& table, Progress& progress);

}  // namespace stoker::dataset
