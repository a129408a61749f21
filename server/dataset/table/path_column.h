#pragma once

#include "server/dataset/table/columns.h"

namespace stoker::dataset {

/// Whether the path, which is a location or below the root, names a file.
bool is_listed_file(const std::string& root, std::string_view path);
/// The first cell, outside the columns that are taken, that is an image's name or a file's.
std::optional<std::size_t> find_path_cell(const std::string& root, const Cells& cells,
                                          std::span<const std::size_t> taken = {});

/// The paths of a table's images, or of its masks. It refers to its arguments.
class PathColumn {
 public:
  /// `parameter` is "image" or "mask".
  PathColumn(const char* parameter, PathPattern pattern, const std::string& root,
             const Columns& columns, std::span<const KeptRow> first_rows);

  const PathPattern& pattern() const { return pattern_; }
  /// Empty if one of the first rows has its file. Otherwise it has the cause and the remedy.
  std::string why_no_files() const;
  /// Adds the row's path and a zero byte. Throws ConfigError, without saying on which line.
  void append(const Cells& cells, std::string& paths);

 private:
  /// These say which arguments would find the files, if any do.
  std::string remedy() const;
  std::string remedy_for_words(std::string_view path) const;
  std::string remedy_for_lost_zeros() const;
  void check_cells(const Cells& cells) const;

  const char* parameter_;
  PathPattern pattern_;
  const std::string& root_;
  const Columns& columns_;
  std::span<const KeptRow> first_rows_;
  bool has_files_ = false;
  bool has_extensions_ = false;
  /// Some datasets' paths begin with a slash, and still mean the root.
  bool drops_slash_ = false;
  std::string path_;
};

}  // namespace stoker::dataset
