#pragma once

// JSON as Python's json module writes it, which the usual libraries refuse or round: with NaN and
// Infinity, integers of any length, and halves of surrogate pairs. Values come out as cells; see
// common/cells.h. null is empty, and true and false are 1 and 0.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "stoker/error.h"

namespace stoker::dataset {

class BadJson : public ConfigError {
 public:
  BadJson(const std::string& cause, std::size_t at) : ConfigError(cause), offset(at) {}

  std::size_t offset;
};

/// Reads values from the start of a text, which must outlast it. Calls throw BadJson.
class JsonReader {
 public:
  /// A table's numbers keep their spelling, and NaN is empty. In a shard, 2.0 becomes 2.
  enum class Numbers : std::uint8_t { kOfTable, kOfShard };

  explicit JsonReader(std::string_view text, Numbers numbers = Numbers::kOfTable)
      : text_(text), numbers_(numbers) {}

  /// The next character that is not blank, or 0 at the end.
  char peek();
  /// Takes that character, if it is this one.
  bool take(char wanted);
  std::size_t offset() const { return at_; }

  /// Replaces the cell by any value.
  void read_cell(std::string& cell);
  /// Both call back where a value is due, which the function must read.
  void read_object(const std::function<void(const std::string& key)>& read_value);
  void read_array(const std::function<void()>& read_value);

 private:
  void append_value(std::string& cell, int depth);
  void append_string(std::string& out);
  void append_escape(std::string& out);
  char32_t read_code_unit();
  void append_word(std::string& out);
  void expect(char wanted);
  [[noreturn]] void fail_here(const std::string& expected) const;

  std::string_view text_;
  Numbers numbers_;
  std::size_t at_ = 0;
};

}  // namespace stoker::dataset
