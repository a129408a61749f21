#include "server/dataset/image_list.h"

#include <algorithm>

#include "common/json.h"
#include "server/dataset/file_list.h"
#include "server/dataset/folder_scan.h"
#include "server/dataset/labels.h"
#include "server/dataset/list_rows.h"
#include "server/dataset/runs.h"
#include "server/dataset/storage_calls.h"

namespace stoker {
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
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    // Excel's hint. Its line break stays, so that lines keep their numbers.
    const bool has_hint = text.starts_with("sep=") && text.find_first_of("\r\n") == 5;
    const char separator = has_hint ? text[4] : separator_of(text);
    if (has_hint) text.remove_prefix(5);
    learn_columns(first_rows(text, separator));
    read_rows(ListRows(text, separator));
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
    return !path.empty() && size_of(resolved(path)) >= 0;
  }

  void learn_columns(const std::vector<Cells>& rows) {
    const auto is_path = [&](const auto& cell) {
      return has_image_extension(cell) || exists(cell);
    };
    for (const Cells& cells : rows) {
      const auto path = std::ranges::find_if(cells, is_path);
      if (path == cells.end()) continue;
      path_column_ = path - cells.begin();
      labels_lead_ = path + 1 == cells.end();
      break;
    }
    if (rows.empty()) return;
    const Cells& top = rows[0];
    // A first row whose file is missing is no header: names of columns are not numbers or paths.
    const auto is_title = [](const auto& cell) { return cell.find_first_of("/\\") == cell.npos; };
    const bool is_numbered = top.size() > 1 && top[0] == "0" && top[1] == "1";
    has_header_ =
        std::ranges::none_of(top, is_path) && path_column_ < top.size() &&
        is_title(top[path_column_]) &&
        (is_numbered || top[0].empty() ||
         std::ranges::none_of(top, [](const auto& cell) { return number_in(cell).has_value(); }));
    if (has_header_ && top.size() > path_column_ + 1) labels_lead_ = false;
    // pandas writes its row numbers in a first column without a title.
    first_column_ = has_header_ && top[0].empty() ? 1 : 0;
  }

  void read_rows(ListRows rows) {
    try {
      Cells cells;
      if (has_header_) rows.next(cells);
      while (rows.next(cells)) {
        add_row(cells);
        lines_.push_back(rows.line());
      }
    } catch (const ConfigError& error) {
      fail<ConfigError>("{}: {}", at_line(rows.line()), error.what());
    }
  }

  void add_row(Cells& cells) {
    if (cells.size() <= path_column_ || cells[path_column_].empty()) {
      fail<ConfigError>("it has no path in column {}", path_column_ + 1);
    }
    std::string& path = cells[path_column_];
    for (const std::string& cell : cells) {
      if (cell.find_first_of("\r\n") != std::string::npos) {
        throw ConfigError("a cell runs over several lines; is a quotation mark not closed?");
      }
      if (!is_utf8(cell) && !(&cell == &path && exists(path))) {
        fail<ConfigError>("'{}' is not UTF-8; save the list in that encoding", as_text(cell));
      }
    }
    std::ranges::replace(path, '\\', '/');
    if (!has_found_file_ && lines_.size() < kProbedRows) has_found_file_ = exists(path);
    listing_.mutable_paths()->append(path).push_back('\0');

    const std::size_t first = labels_lead_ ? first_column_ : path_column_ + 1;
    for (std::size_t i = first; i < cells.size(); ++i) {
      if (i == path_column_) continue;
      if (i > first || (labels_lead_ && i > path_column_)) labels_ += kCellSeparator;
      labels_ += cells[i];
    }
    labels_ += '\0';
  }

  const proto::Dataset::ImageList& spec_;
  bool has_header_ = false;
  std::size_t first_column_ = 0;
  std::size_t path_column_ = 0;
  /// Otherwise they follow the path, and what precedes it is left out.
  bool labels_lead_ = false;
  bool has_found_file_ = false;
  proto::Listing listing_;
  std::string labels_;
  std::vector<int> lines_;
};

}  // namespace

proto::Listing parse_image_list(std::string_view text, const proto::Dataset::ImageList& spec) {
  return ListParser(spec).parse(text);
}

std::shared_ptr<Dataset> open_image_list(const proto::Dataset::ImageList& spec) {
  const FileContent list = opening(spec.file(), [&] { return read_file(spec.file()); });
  return std::make_shared<FileList>(spec.file(), parse_image_list(text_of(list.bytes()), spec),
                                    list.stamp);
}

}  // namespace stoker
