#include "server/dataset/table/list_layout.h"

#include <algorithm>
#include <limits>

#include "common/text.h"
#include "server/dataset/folder_scan.h"
#include "server/dataset/labels.h"
#include "server/dataset/table/path_column.h"
#include "stoker/error.h"

namespace stoker::dataset {
namespace {

using ProbedRows = std::vector<KeptRow>;

constexpr std::size_t kAnyWidth = std::numeric_limits<std::size_t>::max();

ProbedRows first_rows(std::string_view text, const Dialect& dialect) {
  ProbedRows rows;
  RowSplitter splitter(dialect);
  try {
    for (Cells cells; rows.size() < kProbedRows && !text.empty();) {
      text.remove_prefix(splitter.split(text, cells));
      while (!cells.empty() && cells.back().empty()) cells.pop_back();
      if (!cells.empty()) rows.emplace_back(cells, 0);
    }
  } catch (const ConfigError&) {
    // The real reading says where, if this is the separator.
    return rows;
  }
  return rows;
}

bool is_number_cell(std::string_view cell) { return number_in(cell).has_value(); }

class LayoutFinder {
 public:
  LayoutFinder(std::string_view text, const ListSpec& spec)
      : text_(without_bom(text)), spec_(spec) {
    // Excel's hint. Its line break stays, so that lines keep their numbers.
    if (text_.starts_with("sep=") && text_.find_first_of("\r\n") == 5) {
      hint_ = text_[4];
      text_.remove_prefix(5);
    }
    layout_.skipped_bytes = text.size() - text_.size();
  }

  ListLayout find() && {
    if (!find_named_header()) {
      layout_.dialect = dialect_with(hint_ ? *hint_ : likeliest_separator(false));
      const ProbedRows rows = first_rows(text_, layout_.dialect);
      if (!rows.empty())
        PathPattern::is_pattern(spec_.image()) ? find_header_of_ids(rows) : find_header(rows);
    }
    layout_.titles = layout_.header;
    if (layout_.dialect.separator == ' ' && names_columns(spec_)) count_words();
    return std::move(layout_);
  }

 private:
  Dialect dialect_with(char separator) const {
    Dialect dialect{separator, separator == '\t' && !guesses_label(spec_)};
    if (separator == ' ' && names_columns(spec_)) {
      dialect.begins_with_path =
          number_named(spec_.image()).value_or(0) == 0 && !PathPattern::is_pattern(spec_.image());
      dialect.width = kAnyWidth;
    }
    return dialect;
  }

  /// The one that sets off most image names, and failing those, that splits most rows. Paths alone
  /// count as lines with spaces.
  char likeliest_separator(bool ignores_bad_quotes) const {
    const auto merit = [&](char separator) {
      std::pair<int, int> rows;
      Dialect dialect = separator == ' ' ? Dialect{' '} : dialect_with(separator);
      dialect.allows_stray_quotes |= ignores_bad_quotes;
      for (const KeptRow& row : first_rows(text_, dialect)) {
        const bool is_split = row.texts.size() > 1;
        if (std::ranges::any_of(row.texts, has_image_extension))
          rows.first += is_split ? 2 : separator == ' ' ? 1 : 0;
        if (is_split && separator != ' ') ++rows.second;
      }
      return rows;
    };
    const char best = std::ranges::max({'\t', ';', ',', ' '}, {}, merit);
    if (merit(best) != std::pair(0, 0)) return best;
    // Then the real reading can name the fault.
    return ignores_bad_quotes ? ' ' : likeliest_separator(true);
  }

  /// The first row that has all the titles named, with the separator that splits it most.
  bool find_named_header() {
    if (!names_titles(spec_)) return false;
    for (const char separator : hint_ ? std::string(1, *hint_) : "\t;,| ") {
      if (separator == ' ' && !layout_.header.empty()) break;
      const ProbedRows rows = first_rows(text_, dialect_with(separator));
      const auto header = std::ranges::find_if(
          rows, [&](const KeptRow& row) { return has_named_titles(spec_, row.cells()); });
      if (header == rows.end() || header->texts.size() <= layout_.header.size()) continue;
      layout_.dialect = dialect_with(separator);
      layout_.leading_rows = header - rows.begin() + 1;
      layout_.header = header->texts;
    }
    return !layout_.header.empty();
  }

  /// Rows above the first image's name are titles, and the last of them the header.
  void find_header(const ProbedRows& rows) {
    std::size_t first = 0;
    std::optional<std::size_t> path;
    while (first < rows.size() && !(path = find_path_cell(spec_.root(), rows[first].cells())))
      ++first;
    if (first == 0) return;
    const std::size_t column = path.value_or(0);
    const bool has_extensions = path && has_image_extension(rows[first].texts[column]);
    // Among bare names, a row before the first file that exists may be one whose file is missing.
    layout_.leading_rows = has_extensions ? first : 1;
    const std::vector<std::string>& top = rows[layout_.leading_rows - 1].texts;
    if (column >= top.size()) return;
    if (top[column].find_first_of("/\\") != std::string::npos ||
        (!has_extensions && std::ranges::any_of(top, is_number_cell))) {
      --layout_.leading_rows;
    } else {
      layout_.header = top;
    }
  }

  /// With a pattern, a title gives an image's name too.
  void find_header_of_ids(const ProbedRows& rows) {
    const KeptRow& top = rows.front();
    const auto has_digit = [](const std::string& cell) {
      return cell.find_first_of("0123456789") != std::string::npos;
    };
    bool is_header = !std::ranges::any_of(top.texts, is_number_cell);
    if (is_header && !names_titles(spec_)) {
      const PathPattern pattern = Columns({}, rows).find_path("image", spec_.image());
      std::string path;
      pattern.fill(top.cells(), path);
      const std::size_t column = pattern.fields().front().column;
      is_header = !is_listed_file(spec_.root(), path) &&
                  (column >= top.texts.size() || !has_digit(top.texts[column]));
    }
    if (!is_header) return;
    layout_.leading_rows = 1;
    layout_.header = top.texts;
  }

  /// Between spaces, only the path and the last column can hold more than a word.
  void count_words() {
    Dialect& dialect = layout_.dialect;
    std::vector<std::string>& titles = layout_.titles;
    if (std::ranges::count(titles, spec_.image()) > 0 && titles[0] != spec_.image()) {
      dialect.begins_with_path = false;
    }
    const ProbedRows rows = first_rows(text_, dialect);
    std::size_t fewest = kAnyWidth;
    bool ends_in_numbers = true;
    for (std::size_t row = layout_.leading_rows; row < rows.size(); ++row) {
      if (rows[row].texts.size() > 1) fewest = std::min(fewest, rows[row].texts.size());
      ends_in_numbers = ends_in_numbers && is_number_cell(rows[row].texts.back());
    }
    // As in CelebA's attributes.
    if (!titles.empty() && fewest == titles.size() + 1 && ends_in_numbers &&
        spec_.label_separator().empty() && std::ranges::count(titles, spec_.image()) == 0) {
      titles.insert(titles.begin(), "");
    }
    if (!titles.empty()) {
      dialect.width = titles.size();
    } else if (const auto text = number_named(spec_.text())) {
      dialect.width = *text + 1;
    } else if (!spec_.label_separator().empty()) {
      dialect.width = (spec_.label().empty() ? 1 : number_named(spec_.label(0)).value_or(1)) + 1;
    } else {
      dialect.width = ends_in_numbers ? kAnyWidth : fewest;
    }
  }

  std::string_view text_;
  const ListSpec& spec_;
  std::optional<char> hint_;
  ListLayout layout_;
};

}  // namespace

ListLayout find_layout(std::string_view text, const ListSpec& spec) {
  return LayoutFinder(text, spec).find();
}

}  // namespace stoker::dataset
