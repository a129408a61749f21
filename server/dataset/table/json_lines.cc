#include <algorithm>
#include <unordered_map>

#include "common/fail.h"
#include "common/text.h"
#include "server/dataset/python_json.h"
#include "server/dataset/table/table.h"
#include "server/dataset/table/text_window.h"

namespace stoker::dataset {
namespace {

/// A key that each row has of its own would make every row longer than the last.
constexpr std::size_t kMaxJsonKeys = 4096;

bool begins_list_of_rows(std::string_view text) {
  JsonReader reader(text);
  return reader.take('[') && (reader.peek() == '{' || reader.peek() == '[');
}

class JsonLines final : public Table {
 public:
  explicit JsonLines(TextWindow& text) : text_(text) {
    const std::string_view beginning = without_bom(text_.ahead());
    is_in_list_ = begins_list_of_rows(beginning);
    outline_.form = is_in_list_ ? "a JSON list" : "JSON Lines";
    if (is_in_list_) pass(text_.ahead().find('[') + 1);
  }

  bool next(Cells& cells) override {
    cells.clear();
    while (cells.empty() && find_row()) {
      JsonReader reader(text_.ahead());
      try {
        read_row(reader);
      } catch (const BadJson& error) {
        TextWindow::check_row(error.offset);
        // A row that lacks its end is noticed only on the next line.
        if (is_in_list_) pass(error.offset);
        fail<ConfigError>("it is not JSON: {}", error.what());
      }
      TextWindow::check_row(reader.offset());
      const std::int64_t began = line_;
      pass(reader.offset());
      line_ = began;
      cells.assign(texts_.begin(), texts_.end());
      drop_empty_end(cells);
    }
    return !cells.empty();
  }

 private:
  void pass(std::size_t bytes) {
    const std::string_view passed = text_.ahead().substr(0, bytes);
    line_ = next_line_ += std::ranges::count(passed, '\n');
    text_.skip(bytes);
  }

  bool find_row() {
    while (true) {
      const std::string_view ahead = text_.ahead();
      if (ahead.empty() && is_in_list_) throw ConfigError("the JSON list is cut short");
      if (ahead.empty()) return false;
      const std::size_t row =
          without_bom(ahead).find_first_not_of(is_in_list_ ? " \t\r\n," : " \t\r\n");
      const std::size_t blank =
          std::min(row, without_bom(ahead).size()) + ahead.size() - without_bom(ahead).size();
      if (blank > 0) {
        pass(blank);
      } else if (is_in_list_ && ahead[0] == ']') {
        is_in_list_ = false;
        pass(1);
      } else {
        line_ = next_line_;
        return true;
      }
    }
  }

  void read_row(JsonReader& reader) {
    for (std::string& text : texts_) text.clear();
    std::size_t column = 0;
    const auto read_value = [&] {
      if (column >= texts_.size()) texts_.resize(column + 1);
      reader.read_cell(texts_[column++]);
    };
    if (reader.peek() == '[') return reader.read_array(read_value);
    reader.read_object([&](const std::string& key) {
      const auto& titles = outline_.titles;
      if (column >= titles.size() || titles[column] != key) column = column_of(key);
      read_value();
    });
  }

  std::size_t column_of(const std::string& key) {
    const auto [known, is_new] = columns_.emplace(key, columns_.size());
    if (is_new) outline_.titles.push_back(key);
    if (columns_.size() > kMaxJsonKeys) {
      fail<ConfigError>("there are over {} keys; a table has an object for each image",
                        kMaxJsonKeys);
    }
    return known->second;
  }

  TextWindow& text_;
  bool is_in_list_ = false;
  std::int64_t next_line_ = 1;
  std::unordered_map<std::string, std::size_t> columns_;
  std::vector<std::string> texts_;
};

}  // namespace

bool is_json(std::string_view name, std::string_view beginning) {
  JsonReader reader(without_bom(beginning));
  const bool is_listed = reader.take('[');
  if (reader.take('{') && reader.take('"')) return true;
  const bool has_object = beginning.substr(0, 4096).find('{') != std::string_view::npos;
  return (name.ends_with("json") || name.ends_with(".jsonl")) && (is_listed || has_object);
}

std::unique_ptr<Table> read_json_lines(TextWindow& text) {
  return std::make_unique<JsonLines>(text);
}

}  // namespace stoker::dataset
