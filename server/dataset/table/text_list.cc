#include "server/dataset/table/text_list.h"

#include <algorithm>

#include "common/fail.h"
#include "common/text.h"
#include "server/dataset/table/list_layout.h"

namespace stoker::dataset {
namespace {

std::string form_with(char separator) {
  switch (separator) {
    case ',':
      return "text with commas";
    case ';':
      return "text with semicolons";
    case '\t':
      return "text with tabs";
    case ' ':
      return "text with spaces";
    default:
      return "text with " + in_quotes({&separator, 1});
  }
}

class TextList final : public Table {
 public:
  TextList(TextWindow& text, ListLayout layout, bool has_fixed_width)
      : text_(text),
        layout_(std::move(layout)),
        splitter_(layout_.dialect),
        has_fixed_width_(has_fixed_width),
        width_(layout_.titles.size()) {
    outline_ = {.form = form_with(layout_.dialect.separator),
                .titles = layout_.titles,
                .is_text_list = true,
                .has_decimal_commas = layout_.dialect.separator == ';',
                .doubt = layout_.doubt};
    text_.skip(layout_.skipped_bytes);
  }

  bool next(Cells& cells) override {
    for (std::string_view ahead; !(ahead = text_.ahead()).empty();) {
      line_ = next_line_;
      // Lists that were joined end to end repeat their BOM and their header.
      const std::string_view rest = without_bom(ahead);
      const std::string_view row = rest.substr(0, splitter_.split(rest, cells));
      TextWindow::check_row(row.size());
      text_.skip(row.end() - ahead.begin());
      next_line_ += splitter_.lines();
      const std::size_t written = cells.size();
      drop_empty_end(cells);
      if (cells.empty() || rows_++ < layout_.leading_rows) continue;
      if (std::ranges::equal(cells, layout_.header)) continue;
      if (has_fixed_width_) check_width(row, written, cells.size());
      return true;
    }
    return false;
  }

 private:
  /// Cells that have moved would be taken for those of other columns.
  void check_width(std::string_view row, std::size_t written, std::size_t filled) {
    if (width_ == 0) width_ = written;
    const bool is_ended = row.ends_with('\n') || row.ends_with('\r');
    if (filled > width_) {
      fail<ConfigError>(
          "it has {} cells, and the first row {}; put a cell in quotes if it holds the separator",
          filled, width_);
    }
    if (written < width_ && !is_ended && layout_.dialect.separator != ' ') {
      fail<ConfigError>("it has {} of {} cells, and no end; is the file cut short?", written,
                        width_);
    }
  }

  TextWindow& text_;
  ListLayout layout_;
  RowSplitter splitter_;
  bool has_fixed_width_;
  std::size_t width_;
  std::size_t rows_ = 0;
  std::int64_t next_line_ = 1;
};

}  // namespace

std::unique_ptr<Table> read_text_list(TextWindow& text, const ListSpec& spec) {
  return std::make_unique<TextList>(text, find_layout(text.ahead(), spec), !guesses_label(spec));
}

}  // namespace stoker::dataset
