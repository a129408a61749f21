#include "server/dataset/image_list.h"

#include <algorithm>

#include "common/text.h"
#include "server/dataset/file_list.h"
#include "server/dataset/folder_scan.h"
#include "server/dataset/labels.h"
#include "server/dataset/list_rows.h"
#include "server/dataset/opening.h"
#include "server/dataset/registry.h"

namespace stoker::dataset {
namespace {

using Cells = std::vector<std::string>;

/// The rows from which a list's form is told.
constexpr int kProbedRows = 50;

std::vector<Cells> first_rows(std::string_view text, char separator) {
  std::vector<Cells> rows;
  ListRows reader(text, separator);
  try {
    for (Cells cells; rows.size() < kProbedRows && reader.next(cells);) rows.push_back(cells);
  } catch (const ConfigError&) {
    // The real reading says where, if this is the separator.
    return rows;
  }
  return rows;
}

/// The one that sets off most image names, and failing those, that splits most rows. Paths alone
/// count as lines with spaces.
char separator_of(std::string_view text) {
  const auto merit = [&](char separator) {
    std::pair<int, int> rows;
    for (const Cells& cells : first_rows(text, separator)) {
      const bool is_split = cells.size() > 1;
      if (std::ranges::any_of(cells, has_image_extension))
        rows.first += is_split ? 2 : separator == ' ' ? 1 : 0;
      if (is_split && separator != ' ') ++rows.second;
    }
    return rows;
  };
  const char best = std::ranges::max({'\t', ';', ',', ' '}, {}, merit);
  return merit(best) == std::pair(0, 0) ? ' ' : best;
}

class ListParser {
 public:
  explicit ListParser(const proto::Dataset::ImageList& spec) : spec_(spec) {}

  proto::Listing parse(std::string_view text) && {
    if (text.find('\0') != std::string_view::npos) {
      fail<ConfigError>("{} is UTF-16, a workbook or otherwise binary; save it as CSV in UTF-8",
                        spec_.file());
    }
    text = without_bom(text);
    // Excel's hint. Its line break stays, so that lines keep their numbers.
    const bool has_hint = text.starts_with("sep=") && text.find_first_of("\r\n") == 5;
    separator_ = has_hint ? text[4] : separator_of(text);
    if (has_hint) text.remove_prefix(5);
    learn_columns(first_rows(text, separator_));
    read_rows(ListRows(text, separator_));
    if (lines_.empty()) fail<ConfigError>("{} is empty: it lists no image", spec_.file());

    listing_.set_root(spec_.root());
    *listing_.mutable_classes() = spec_.classes();
    std::vector<const char*> texts;
    append_entries(labels_, texts);
    parse_labels(texts, [&](std::int64_t sample) { return at_line(lines_[sample]); }, listing_);
    if (!has_found_file_) {
      fail<ConfigError>("{}: there is no file {}, nor any of the next; check root",
                        at_line(lines_[0]), resolved(listing_.paths().c_str()));
    }
    return std::move(listing_);
  }

 private:
  std::string at_line(int line) const { return fmt::format("{}, line {}", spec_.file(), line); }

  std::string resolved(const std::string& path) const {
    return path.starts_with('/') ? path : spec_.root() + "/" + path;
  }

  bool exists(std::string path) const {
    std::ranges::replace(path, '\\', '/');
    return !path.empty() && storage::status_of(resolved(path)).kind == storage::Kind::kFile;
  }

  void learn_columns(const std::vector<Cells>& rows) {
    std::size_t first = 0;
    for (; first < rows.size(); ++first) {
      const Cells& cells = rows[first];
      const auto path = std::ranges::find_if(
          cells, [&](const auto& cell) { return has_image_extension(cell) || exists(cell); });
      if (path == cells.end()) continue;
      path_column_ = path - cells.begin();
      labels_lead_ = path + 1 == cells.end();
      has_extensions_ = has_image_extension(*path);
      break;
    }
    if (rows.empty() || first == 0) return;
    // Among bare names, a row before the first file that exists may be one whose file is missing.
    leading_rows_ = has_extensions_ ? first : 1;
    const Cells& top = rows[leading_rows_ - 1];
    const auto is_number = [](const auto& cell) { return number_in(cell).has_value(); };
    if (path_column_ >= top.size()) return;
    if (top[path_column_].find_first_of("/\\") != std::string::npos ||
        (!has_extensions_ && std::ranges::any_of(top, is_number))) {
      --leading_rows_;
      return;
    }
    header_ = top;
    if (top.size() > path_column_ + 1) labels_lead_ = false;
    // pandas writes its row numbers in a first column without a title, and may name it on reading.
    first_column_ = top[0].empty() || top[0] == "Unnamed: 0" ? 1 : 0;
  }

  void read_rows(ListRows rows) {
    try {
      Cells cells;
      for (std::size_t i = 0; i < leading_rows_; ++i) rows.next(cells);
      while (rows.next(cells)) {
        // Lists that were joined end to end repeat it.
        if (cells == header_) continue;
        add_row(cells);
        lines_.push_back(rows.line());
      }
    } catch (const ConfigError& error) {
      fail<ConfigError>("{}: {}", at_line(rows.line()), error.what());
    }
  }

  /// Semicolons are used where the comma is the decimal mark. Elsewhere, "1,2" may be two labels.
  std::string with_decimal_point(const std::string& cell) const {
    if (cell.find(',') == std::string::npos || !spec_.classes().empty()) return cell;
    std::string pointed = cell;
    std::ranges::replace(pointed, ',', '.');
    if (!number_in(pointed)) return cell;
    if (separator_ == ';') return pointed;
    fail<ConfigError>("'{}' may be one number or two; write a decimal point, or two columns", cell);
  }

  void add_row(Cells& cells) {
    if (cells.size() <= path_column_ || cells[path_column_].empty()) {
      fail<ConfigError>("it has no path in column {}", path_column_ + 1);
    }
    std::string& path = cells[path_column_];
    for (const std::string& cell : cells) {
      if (std::ranges::any_of(cell, [](char c) { return c == '\r' || c == '\n'; })) {
        throw ConfigError("a cell runs over several lines; is a quotation mark not closed?");
      }
      if (!is_utf8(cell) && !(&cell == &path && exists(path))) {
        fail<ConfigError>("'{}' is not UTF-8; save the list in that encoding", as_text(cell));
      }
    }
    std::ranges::replace(path, '\\', '/');
    // A total or a remark would add a class, and so renumber the others.
    if (has_extensions_ && !has_image_extension(path) && !exists(path)) {
      fail<ConfigError>("'{}' is neither a file nor an image's name; remove the row", path);
    }
    if (!has_found_file_ && lines_.size() < kProbedRows) has_found_file_ = exists(path);
    listing_.mutable_paths()->append(path).push_back('\0');

    const std::size_t first = labels_lead_ ? first_column_ : path_column_ + 1;
    for (std::size_t i = first; i < cells.size(); ++i) {
      if (i == path_column_) continue;
      if (i > first || (labels_lead_ && i > path_column_)) labels_ += kCellSeparator;
      labels_ += with_decimal_point(cells[i]);
    }
    labels_ += '\0';
  }

  const proto::Dataset::ImageList& spec_;
  char separator_ = ',';
  /// Titles and the header.
  std::size_t leading_rows_ = 0;
  Cells header_;
  bool has_extensions_ = false;
  std::size_t first_column_ = 0;
  std::size_t path_column_ = 0;
  /// Otherwise they follow the path, and what precedes it is left out.
  bool labels_lead_ = false;
  bool has_found_file_ = false;
  proto::Listing listing_;
  std::string labels_;
  std::vector<int> lines_;
};

std::shared_ptr<Dataset> open_image_list(const proto::Dataset& spec, bool /*is_leader*/) {
  const std::string& file = spec.image_list().file();
  const storage::FileContent list = opening(file, [&] { return storage::Source{file}.read(); });
  proto::Listing listing = parse_image_list(text_of(list.bytes()), spec.image_list());
  std::vector<std::string> warnings;
  if (spec.image_list().classes().empty()) warn_of_lookalikes(listing, warnings);
  return std::make_shared<FileList>(file, std::move(listing), list.status.version,
                                    std::move(warnings));
}

const Registration kImageList(proto::Dataset::kImageList, open_image_list);

}  // namespace

proto::Listing parse_image_list(std::string_view text, const proto::Dataset::ImageList& spec) {
  return ListParser(spec).parse(text);
}

}  // namespace stoker::dataset
