#include "client/cli/terminal.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "common/json.h"
#include "common/text.h"

namespace stoker {

std::string printable(const std::string& text) {
  std::string safe = as_text(text);
  for (std::size_t i = 0; i < safe.size(); ++i) {
    const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(safe[at]); };
    // UTF-8 has a second set of control codes.
    if (byte(i) == 0xc2 && byte(i + 1) < 0xa0) safe.replace(i, 2, "?");
    if (std::iscntrl(byte(i)) != 0) safe[i] = '?';
  }
  return safe;
}

std::string with_commas(double number) {
  return fmt::format("{}",
                     fmt::group_digits(static_cast<std::uint64_t>(std::max(number, 0.0) + 0.5)));
}

void print_json(const google::protobuf::Message& report) {
  fmt::print("{}\n", to_json(report));
  std::fflush(stdout);
}

std::string as_table(const std::vector<std::vector<std::string>>& rows, bool has_names) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      if (has_names && i + 1 == row.size()) {
        text += "  " + cell;
      } else if (has_names && i == 0) {
        text += fmt::format("  {:<{}}", cell, widths[i]);
      } else {
        text += fmt::format("  {:>{}}", cell, widths[i]);
      }
    }
    text += '\n';
  }
  return text;
}

ProgressBar::ProgressBar(std::string label, std::int64_t total)
    : label_(std::move(label)), total_(total), is_shown_(isatty(STDERR_FILENO) != 0) {
  show(0);
}

ProgressBar::~ProgressBar() {
  if (is_shown_) std::fputs("\r\033[K", stderr);
}

void ProgressBar::show(std::int64_t done) const {
  constexpr std::int64_t kWidth = 30;
  if (!is_shown_) return;
  fmt::print(stderr, "\r{} [{:<{}}] {} of {}\033[K", label_,
             std::string(kWidth * done / total_, '#'), kWidth, done, total_);
}

}  // namespace stoker
