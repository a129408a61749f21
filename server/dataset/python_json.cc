#include "server/dataset/python_json.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <charconv>
#include <utility>

#include "common/cells.h"
#include "common/text.h"
#include "server/dataset/labels.h"

namespace stoker::dataset {
namespace {

/// Python's own limit is 1,000.
constexpr int kMaxJsonDepth = 1000;

bool is_json_blank(char byte) {
  return byte == ' ' || byte == '\t' || byte == '\n' || byte == '\r';
}

}  // namespace

char JsonReader::peek() {
  while (at_ < text_.size() && is_json_blank(text_[at_])) ++at_;
  return at_ < text_.size() ? text_[at_] : '\0';
}

bool JsonReader::take(char wanted) {
  const bool is_next = peek() == wanted;
  if (is_next) ++at_;
  return is_next;
}

void JsonReader::read_cell(std::string& cell) {
  cell.clear();
  append_value(cell, 0);
}

void JsonReader::read_object(const std::function<void(const std::string&)>& read_value) {
  expect('{');
  if (take('}')) return;
  std::string key;
  do {
    key.clear();
    append_string(key);
    expect(':');
    read_value(key);
  } while (take(','));
  expect('}');
}

void JsonReader::read_array(const std::function<void()>& read_value) {
  expect('[');
  if (take(']')) return;
  do {
    read_value();
  } while (take(','));
  expect(']');
}

void JsonReader::append_value(std::string& cell, int depth) {
  const char first = peek();
  if (first == '"') return append_string(cell);
  if (first != '[' && first != '{') return append_word(cell);
  if (depth > kMaxJsonDepth) throw BadJson("its values are nested too deeply", at_);
  const std::size_t begin = cell.size();
  bool is_flat_list = first == '[' && depth == 0;
  cell += kListMark;
  const auto append_item = [&] {
    is_flat_list = is_flat_list && peek() != '[' && peek() != '{';
    append_value(cell, depth + 1);
    cell += kItemSeparator;
  };
  first == '[' ? read_array(append_item) : read_object([&](const auto&) { append_item(); });
  if (cell.back() == kItemSeparator) cell.pop_back();
  if (!is_flat_list) cell.replace(begin, std::string::npos, 1, kNoTextMark);
}

void JsonReader::append_string(std::string& out) {
  expect('"');
  while (true) {
    const auto* const plain = text_.begin() + at_;
    const auto* const end = std::find_if(
        plain, text_.end(), [](char byte) { return byte == '"' || byte == '\\' || byte == '\n'; });
    out.append(plain, end);
    at_ = end - text_.begin();
    if (end == text_.end() || *end == '\n') fail_here("a closing quotation mark");
    ++at_;
    if (*end == '"') return;
    append_escape(out);
  }
}

void JsonReader::append_escape(std::string& out) {
  constexpr std::string_view kLetters = "\"\\/bfnrt";
  constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
  const char letter = at_ < text_.size() ? text_[at_] : '\0';
  if (letter != 'u' && kLetters.find(letter) == std::string_view::npos) {
    fail_here("a second backslash");
  }
  ++at_;
  if (letter != 'u') return out.push_back(kMeanings[kLetters.find(letter)]);
  char32_t code = read_code_unit();
  if (code >> 10 == 0x36 && text_.substr(at_).starts_with("\\u")) {
    const std::size_t before = std::exchange(at_, at_ + 2);
    const char32_t low = read_code_unit();
    if (low >> 10 == 0x37) code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
    if (low >> 10 != 0x37) at_ = before;
  }
  const bool has_no_place =
      code >> 11 == 0x1b || (code < 0x80 && is_reserved(static_cast<char>(code)));
  boost::locale::utf::utf_traits<char>::encode(has_no_place ? U'\ufffd' : code,
                                               std::back_inserter(out));
}

char32_t JsonReader::read_code_unit() {
  const std::string_view digits = text_.substr(at_, 4);
  unsigned code = 0;
  if (std::from_chars(digits.begin(), digits.end(), code, 16).ptr - digits.begin() != 4) {
    fail_here("four hexadecimal digits");
  }
  at_ += 4;
  return code;
}

void JsonReader::append_word(std::string& out) {
  const auto* const begin = text_.begin() + at_;
  const std::string_view word(begin, std::find_if(begin, text_.end(), [](char byte) {
                                return byte == ',' || byte == '}' || byte == ']' ||
                                       is_json_blank(byte);
                              }));
  if (word == "true" || word == "false") {
    out += word == "true" ? '1' : '0';
  } else if (word != "null") {
    // This takes NaN and Infinity too.
    double number = 0;
    if (word.empty() || std::from_chars(word.begin(), word.end(), number).ptr != word.end()) {
      fail_here("a value");
    }
    if (numbers_ == Numbers::kOfShard && word.find_first_of(".eE") != std::string_view::npos &&
        number_in(word)) {
      out += fmt::format("{}", number);
    } else if (numbers_ == Numbers::kOfShard || word != "NaN") {
      out += word;
    }
  }
  at_ += word.size();
}

void JsonReader::expect(char wanted) {
  if (!take(wanted)) fail_here(in_quotes({&wanted, 1}));
}

void JsonReader::fail_here(const std::string& expected) const {
  const std::string_view rest = text_.substr(at_, 20);
  const std::string_view shown = rest.substr(0, rest.find_first_of("\r\n"));
  throw BadJson(fmt::format("{} is due {}", expected,
                            shown.empty() ? "at its end" : "before " + in_quotes(shown)),
                at_);
}

}  // namespace stoker::dataset
