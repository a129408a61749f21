#include "server/dataset/table/list_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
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
      drop_empty_end(cells);
      if (!cells.empty()) rows.emplace_back(cells, 0);
    }
  } catch (const ConfigError&) {
    // The real reading says where, if this is the separator.
    return rows;
  }
  return rows;
}

bool is_number_cell(std::string_view cell) { return number_in(cell).has_value(); }

bool is_images_title(std::string_view title) {
  return boost::istarts_with(title, "id") || boost::iends_with(title, "id") ||
         has_word_among(title, {"image", "img", "file", "path", "name", "key"});
}

bool has_digit(std::string_view cell) {
  return cell.find_first_of("0123456789") != std::string_view::npos;
}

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
    if (!names_columns(spec_)) return std::move(layout_);
    const bool has_words = layout_.dialect.separator == ' ';
    if (has_words && !begins_with_path()) layout_.dialect.begins_with_path = false;
    ProbedRows rows = first_rows(text_, layout_.dialect);
    rows.erase(rows.begin(), rows.begin() + std::min<std::ptrdiff_t>(
                                                std::ssize(rows),
                                                static_cast<std::ptrdiff_t>(layout_.leading_rows)));
    if (lacks_first_title(rows)) layout_.titles.insert(layout_.titles.begin(), "");
    if (has_words)
      layout_.dialect.width = layout_.titles.empty() ? count_words(rows) : layout_.titles.size();
    return std::move(layout_);
  }

 private:
  Dialect dialect_with(char separator) const {
    Dialect dialect{separator, (separator == '\t' || separator == '|') && !guesses_label(spec_)};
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
    if (PathPattern::is_pattern(spec_.image()) && !names_titles(spec_)) {
      for (const char separator : {'\t', ';', ',', ' '}) {
        const ProbedRows rows = first_rows(text_, dialect_with(separator));
        const auto is_whole = [&](const KeptRow& row) {
          return row.texts.size() > 1 && has_file(row);
        };
        if (std::ranges::any_of(rows, is_whole)) return separator;
      }
    }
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

  /// The image's pattern, whose fields are numbers.
  PathPattern numbered_pattern() const {
    PathPattern pattern(spec_.image());
    for (PathPattern::Field& field : pattern.fields())
      field.column = number_named("#" + field.name).value_or(0);
    return pattern;
  }

  bool has_file(const KeptRow& row) const {
    std::string path;
    numbered_pattern().fill(row.cells(), path);
    return is_listed_file(spec_.root(), path);
  }

  /// With a pattern, a title gives an image's name too.
  void find_header_of_ids(const ProbedRows& rows) {
    const KeptRow& top = rows.front();
    bool is_header = !std::ranges::any_of(top.texts, is_number_cell);
    if (!names_titles(spec_)) {
      const std::size_t column = numbered_pattern().fields().front().column;
      const std::string id(cell_in(top.cells(), column));
      const bool is_unlike_next =
          !has_digit(id) && rows.size() > 1 && has_digit(cell_in(rows[1].cells(), column));
      is_header = !has_file(top) && (is_unlike_next || is_images_title(id));
    }
    if (!is_header) return;
    layout_.leading_rows = 1;
    layout_.header = top.texts;
  }

  /// Between spaces: otherwise the path is a later word.
  bool begins_with_path() const {
    const std::vector<std::string>& titles = layout_.titles;
    if (std::ranges::count(titles, spec_.image()) > 0) return titles[0] == spec_.image();
    const ProbedRows rows = first_rows(text_, layout_.dialect);
    if (!spec_.image().empty() || rows.size() <= layout_.leading_rows) return true;
    const std::string_view path = rows[layout_.leading_rows].texts[0];
    return is_listed_file(spec_.root(), path) ||
           !is_listed_file(spec_.root(), path.substr(path.rfind(' ') + 1));
  }

  /// R's write.table() gives its row numbers no title, and CelebA none to its paths.
  bool lacks_first_title(const ProbedRows& rows) const {
    const std::vector<std::string>& titles = layout_.titles;
    const char separator = layout_.dialect.separator;
    if (titles.empty() || rows.empty() || (separator != ' ' && separator != '\t')) return false;
    const auto image = std::ranges::find(titles, spec_.image());
    return std::ranges::all_of(rows, [&](const KeptRow& row) {
      const std::vector<std::string>& cells = row.texts;
      if (cells.size() != titles.size() + 1) return false;
      if (is_number_cell(cells[0])) {
        return separator == '\t' || (is_images_title(titles[0]) && has_image_extension(cells[1])) ||
               (image != titles.end() && has_image_extension(cells[image - titles.begin() + 1]));
      }
      return image == titles.end() && !is_images_title(titles[0]) &&
             std::all_of(cells.begin() + 1, cells.end(), is_number_cell);
    });
  }

  /// Between spaces and without a header: the last column that is named takes the rest of the row,
  /// unless it holds a number or a path.
  std::size_t count_words(const ProbedRows& rows) {
    std::size_t last = guesses_label(spec_) ? 1 : 0;
    for (const std::string& label : spec_.label())
      last = std::max(last, number_named(label).value_or(0));
    const std::size_t text = number_named(spec_.text()).value_or(0);
    const bool is_text = text > last;
    last = std::max(last, text);
    const std::size_t paths =
        std::max(number_named(spec_.image()).value_or(0), number_named(spec_.mask()).value_or(0));
    if (last <= paths || rows.empty()) return kAnyWidth;
    if (is_text || spec_.label_separator() == " ") return last + 1;
    const auto all_rows = [&](const auto& test) { return std::ranges::all_of(rows, test); };
    const bool are_alike =
        all_rows([&](const KeptRow& row) { return row.texts.size() == rows[0].texts.size(); });
    if (!spec_.label_separator().empty()) return are_alike ? kAnyWidth : last + 1;
    if (all_rows(
            [&](const KeptRow& row) { return value_in(cell_in(row.cells(), last)).has_value(); }))
      return kAnyWidth;
    if (are_alike && rows[0].texts.size() > last + 1) {
      layout_.doubt = fmt::format(
          "the label is all words from column {} on; if those are several columns, add a header, "
          "or put tabs between them",
          last);
    }
    return last + 1;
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
