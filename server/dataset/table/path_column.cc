#include "server/dataset/table/path_column.h"

#include <strings.h>

#include <algorithm>
#include <array>

#include "common/cells.h"
#include "common/fail.h"
#include "common/location.h"
#include "common/text.h"
#include "server/dataset/folder_scan.h"
#include "server/storage/storage.h"

namespace stoker::dataset {
namespace {

std::string resolved(const std::string& root, std::string_view path) {
  std::string name(path);
  if (is_url(name)) {
    check_url(name);
  } else {
    std::ranges::replace(name, '\\', '/');
  }
  return location_below(root, name);
}

/// A guess must not send requests to whatever host a cell names.
bool is_file_below(const std::string& root, std::string_view path) {
  return !is_url(path) && is_listed_file(root, path);
}

/// In brackets, after a space, or empty. A local file needs no more than "there is no file".
std::string server_error_for(const std::string& location) try {
  if (is_url(location)) storage::storage_for(location).open(location);
  return "";
} catch (const Error& error) {
  return fmt::format(" ({})", error.what());
}

/// The root itself, and then a few of its folders, each with a slash.
std::vector<std::string> likely_folders(const std::string& root) {
  // Each costs dozens of calls to storage.
  const std::size_t max_folders = is_url(root) ? 3 : 12;
  std::vector<std::string> folders{""};
  try {
    for (const auto& [name, kind] : storage::list(root).entries) {
      const bool is_folder = kind ? kind == storage::Kind::kFolder : !has_image_extension(name);
      if (is_folder && !name.starts_with('.')) folders.push_back(name + "/");
    }
  } catch (const Error&) {
    return folders;
  }
  std::ranges::sort(folders);
  folders.resize(std::min(folders.size(), max_folders));
  return folders;
}

/// As it stands between a pattern's braces.
std::string field_name(const Columns& columns, std::size_t column) {
  return columns.title(column).empty() ? std::to_string(column)
                                       : std::string(columns.title(column));
}

/// A pattern makes an image's name of these too.
bool is_summary(std::string_view cell) {
  constexpr std::array<std::string_view, 8> kWords{"total", "totals", "grand total", "sum",
                                                   "summe", "gesamt", "mean",        "average"};
  if (cell.ends_with(':')) cell.remove_suffix(1);
  return std::ranges::any_of(kWords, [&](std::string_view word) {
    return word.size() == cell.size() && strncasecmp(word.data(), cell.data(), word.size()) == 0;
  });
}

}  // namespace

bool is_listed_file(const std::string& root, std::string_view path) {
  return !path.empty() && storage::status_of(resolved(root, path)).kind == storage::Kind::kFile;
}

std::optional<std::size_t> find_path_cell(const std::string& root, const Cells& cells,
                                          std::span<const std::size_t> taken) {
  std::optional<std::size_t> rare;
  // Tables of downloaded images often say where each came from.
  std::optional<std::size_t> url;
  for (std::size_t column = 0; column < cells.size(); ++column) {
    if (std::ranges::count(taken, column) > 0) continue;
    if (is_url(cells[column])) {
      if (!url && has_image_extension(without_query(cells[column]))) url = column;
      continue;
    }
    if (has_folder_extension(cells[column]) || is_listed_file(root, cells[column])) return column;
    if (!rare && has_image_extension(cells[column])) rare = column;
  }
  return rare ? rare : url;
}

PathColumn::PathColumn(const char* parameter, PathPattern pattern, const std::string& root,
                       const Columns& columns, std::span<const KeptRow> first_rows)
    : parameter_(parameter),
      pattern_(std::move(pattern)),
      root_(root),
      columns_(columns),
      first_rows_(first_rows) {
  for (const KeptRow& row : first_rows) {
    pattern_.fill(row.cells(), path_);
    has_files_ = is_listed_file(root, path_);
    has_extensions_ = has_image_extension(path_);
    if (has_files_) return;
  }
  has_files_ = drops_slash_ = std::ranges::any_of(first_rows, [&](const KeptRow& row) {
    pattern_.fill(row.cells(), path_);
    return path_.starts_with('/') && is_listed_file(root, path_.substr(1));
  });
}

std::string PathColumn::why_no_files() const {
  if (has_files_) return "";
  const Cells cells = first_rows_.front().cells();
  std::string path;
  pattern_.fill(cells, path);
  if (std::ranges::any_of(path, is_reserved)) {
    return fmt::format(
        "column {} holds a list, a dict or bytes, and no path; a table has a row for each image, "
        "and {}= names its column; {}",
        columns_.name(pattern_.fields().front().column), parameter_, columns_.all());
  }
  if (const std::string found = remedy_for_words(path); !found.empty()) return found;
  if (const std::string found = remedy_for_lost_zeros(); !found.empty()) {
    return fmt::format("there is no file {}, but {}", resolved(root_, path), found);
  }
  if (const std::string found = remedy(); !found.empty()) {
    return fmt::format("there is no file {}, but {}; {}", resolved(root_, path), found,
                       columns_.all());
  }
  if (!has_image_extension(path) && !is_url(path)) {
    return fmt::format(
        "{} names no file in {}; pass {}= a column or a pattern such as '{{id}}.png', and check "
        "root; {}",
        in_quotes(path), root_, parameter_, columns_.all());
  }
  return fmt::format("there is no file {}, nor any of the next{}{}", resolved(root_, path),
                     is_url(path) ? "" : "; check root", server_error_for(resolved(root_, path)));
}

std::string PathColumn::remedy_for_words(std::string_view path) const {
  for (const char separator : {'|', ' '}) {
    std::vector<std::size_t> files;
    std::size_t words = 0;
    const auto try_word = [&](std::string_view word) {
      if (word.empty()) return;
      if (is_file_below(root_, word) ||
          is_file_below(root_, word.substr(word.starts_with('/') ? 1 : 0)))
        files.push_back(words);
      ++words;
    };
    for_each_item(path, try_word, separator);
    if (files.empty() || words < 2) continue;
    if (separator == '|')
      return fmt::format(
          "{} has several columns; name them by their titles, with image= and label= or text=",
          in_quotes(path));
    return fmt::format("{} is no path, but several columns; pass image={}{}", in_quotes(path),
                       files[0], files.size() > 1 ? fmt::format(" and mask={}", files[1]) : "");
  }
  return "";
}

std::string PathColumn::remedy_for_lost_zeros() const {
  // COCO's ids have as many digits.
  constexpr std::size_t kMaxDigits = 12;
  const Cells cells = first_rows_.front().cells();
  PathPattern padded = pattern_;
  std::string path;
  for (PathPattern::Field& field : padded.fields()) {
    const std::string_view id = cell_in(cells, field.column);
    if (id.find_first_not_of("0123456789") != std::string_view::npos) continue;
    const std::size_t given_width = field.width;
    for (field.width = id.size() + 1; field.width <= kMaxDigits; ++field.width) {
      padded.fill(cells, path);
      if (!is_file_below(root_, path)) continue;
      return fmt::format(
          "there is {}; the ids lack leading zeros, which spreadsheets drop; write {} in the "
          "pattern for {}=",
          in_quotes(path),
          in_quotes(fmt::format("{{{}:0{}d}}", field_name(columns_, field.column), field.width)),
          parameter_);
    }
    field.width = given_width;
  }
  return "";
}

std::string PathColumn::remedy() const {
  constexpr std::size_t kMaxColumns = 8;
  const Cells cells = first_rows_.front().cells();
  const auto tried_rows = first_rows_.first(std::min<std::size_t>(first_rows_.size(), 3));
  // Beside an image's name, a label such as 1 is no id, although 1.jpg may exist.
  const bool may_have_ids = std::ranges::none_of(cells, has_image_extension);
  for (const std::string& folder : likely_folders(root_)) {
    for (std::size_t column = 0; column < std::min(cells.size(), kMaxColumns); ++column) {
      for (const std::string_view extension :
           {"", ".jpg", ".png", ".jpeg", ".JPEG", ".JPG", ".tif", ".tiff"}) {
        const auto path_in = [&](const KeptRow& row) {
          return fmt::format("{}{}{}", folder, cell_in(row.cells(), column), extension);
        };
        const auto has_file = [&](const KeptRow& row) {
          return is_file_below(root_, path_in(row));
        };
        if ((!extension.empty() && !may_have_ids) || !std::ranges::all_of(tried_rows, has_file))
          continue;
        const std::string path = path_in(tried_rows[0]);
        const std::string field = field_name(columns_, column);
        const std::string argument =
            path == cells[column] ? columns_.name(column)
                                  : in_quotes(fmt::format("{}{{{}}}{}", folder, field, extension));
        return fmt::format("there is {}; pass {}={}", in_quotes(path), parameter_, argument);
      }
    }
  }
  return "";
}

void PathColumn::check_cells(const Cells& cells) const {
  for (const PathPattern::Field& field : pattern_.fields()) {
    const std::string_view cell = cell_in(cells, field.column);
    if (cell.empty() || cell[0] == kListMark || cell[0] == kNoTextMark) {
      fail<ConfigError>("it has no path in column {}{}", columns_.name(field.column),
                        cell.empty() ? "" : ", but a list, a dict or an image's bytes");
    }
  }
}

void PathColumn::append(const Cells& cells, std::string& paths) {
  check_cells(cells);
  pattern_.fill(cells, path_);
  if (drops_slash_ && path_.starts_with('/')) path_.erase(0, 1);
  if (is_url(path_)) {
    check_url(path_);
    paths.append(path_).push_back('\0');
    return;
  }
  // A total or a remark would add a class, and so renumber the others.
  const bool is_no_name = (has_extensions_ && !has_image_extension(path_)) ||
                          is_summary(cell_in(cells, pattern_.fields().front().column));
  const bool has_break = path_.find('\n') != std::string::npos;
  if ((is_no_name || has_break || !is_utf8(path_)) && !is_listed_file(root_, path_)) {
    fail<ConfigError>("{} is {} (column {})", in_quotes(path_),
                      is_utf8(path_) ? "neither a file nor an image's name; remove the row"
                                     : "not UTF-8; save the list as UTF-8",
                      columns_.name(pattern_.fields().front().column));
  }
  paths.append(path_).push_back('\0');
}

}  // namespace stoker::dataset
