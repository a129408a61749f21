#pragma once

// Columns as ImageList's arguments name them: see Dataset.ImageList in proto/dataset.proto.

#include <optional>
#include <span>

#include "proto/dataset.pb.h"
#include "server/dataset/table/table.h"

namespace stoker::dataset {

using ListSpec = proto::Dataset::ImageList;

/// Whether the label is left to a guess.
bool guesses_label(const ListSpec& spec);
/// Whether any argument names a column.
bool names_columns(const ListSpec& spec);
/// The number, if that is how the argument names its column.
std::optional<std::size_t> number_named(std::string_view argument);
/// Whether the row could be the header that the arguments speak of. None could if they name no
/// title.
bool has_named_titles(const ListSpec& spec, const Cells& row);
bool names_titles(const ListSpec& spec);

/// Whether the title has one of those in it, in any case.
bool has_word_among(std::string_view title, std::initializer_list<std::string_view> words);

/// Makes a path of a row: one column's cell, or a pattern such as "{id:06d}.png" filled in.
class PathPattern {
 public:
  struct Field {
    std::string before;
    std::string name;
    /// Shorter cells get zeros in front.
    std::size_t width = 0;
    std::size_t column = 0;
  };

  explicit PathPattern(std::size_t column) : fields_{{.column = column}} {}
  /// Its fields have no columns yet. Throws ConfigError.
  explicit PathPattern(std::string_view pattern);
  static bool is_pattern(std::string_view argument) {
    return argument.find('{') != std::string_view::npos;
  }

  std::span<Field> fields() { return fields_; }
  std::span<const Field> fields() const { return fields_; }
  bool uses(std::size_t column) const;
  /// Replaces the path. The cells are taken as they are, also if they are empty.
  void fill(const Cells& cells, std::string& path) const;

 private:
  std::vector<Field> fields_;
  std::string after_;
};

/// Finds the columns of a table, and speaks of them. It refers to its arguments.
class Columns {
 public:
  Columns(const Table::Outline& outline, std::span<const KeptRow> first_rows);

  std::size_t size() const { return std::max(width_, outline_.titles.size()); }
  /// Empty if it has none.
  std::string_view title(std::size_t column) const;
  /// Both throw ConfigError, without the table's name. `parameter` is for that.
  std::size_t find(const char* parameter, std::string_view argument) const;
  PathPattern find_path(const char* parameter, std::string_view argument) const;

  /// As an argument in Python: its title in quotes, or its number.
  std::string name(std::size_t column) const;
  /// Such as "its columns are 'a', 'b'".
  std::string all() const;

 private:
  std::size_t find_title(const char* parameter, std::string_view title) const;
  std::size_t find_number(const char* parameter, std::size_t number) const;

  const Table::Outline& outline_;
  std::span<const KeptRow> first_rows_;
  std::size_t width_ = 0;
};

}  // namespace stoker::dataset
