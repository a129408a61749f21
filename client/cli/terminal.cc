#include "client/cli/terminal.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "client/src/connection/host_program.h"
#include "common/json.h"
#include "common/listing.h"
#include "common/text.h"
#include "proto/protocol.pb.h"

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

ProgressBar::ProgressBar(std::string label, std::int64_t total, std::chrono::milliseconds elapsed)
    : label_(std::move(label)),
      total_(total),
      is_shown_(isatty(STDERR_FILENO) != 0),
      began_(std::chrono::steady_clock::now() - elapsed) {
  show(0);
}

ProgressBar::~ProgressBar() {
  if (is_shown_) std::fputs("\r\033[K", stderr);
}

void ProgressBar::show(std::int64_t done) const {
  show(done, total_ > 0 ? static_cast<double>(done) / static_cast<double>(total_) : 0);
}

void ProgressBar::show(std::int64_t done, double part_done) const {
  constexpr int kWidth = 20;
  if (!is_shown_) return;
  part_done = std::clamp(part_done, 0.0, 1.0);
  std::string line = label_;
  if (total_ > 0 || part_done > 0) {
    line +=
        fmt::format(" [{:<{}}]", std::string(static_cast<int>(kWidth * part_done), '#'), kWidth);
  }
  line += " " + with_commas(static_cast<double>(done));
  if (total_ > 0) line += " of " + with_commas(static_cast<double>(total_));
  const double seconds = Seconds(std::chrono::steady_clock::now() - began_).count();
  if (done > 0) {
    const double rate = static_cast<double>(done) / seconds;
    line += fmt::format(", {}/s", rate < 10 ? fmt::format("{:.2g}", rate) : with_commas(rate));
  }
  if (part_done > 0) {
    const auto left =
        static_cast<std::int64_t>(std::ceil(std::min(seconds * (1 - part_done) / part_done, 1e9)));
    line += fmt::format(", {}:{:02} left", left / 60, left % 60);
  }
  fmt::print(stderr, "\r{}\033[K", line);
}

void show_listings() {
  if (isatty(STDERR_FILENO) == 0) return;
  static std::optional<ProgressBar> bar;
  hooks().show_listing = [](const proto::ListingProgress* progress) {
    if (progress == nullptr) return bar.reset();
    // The first comes a moment after the listing has begun.
    if (!bar) bar.emplace("Listing", 0, kListingReportInterval);
    bar->show(progress->samples(), progress->part_done());
  };
}

}  // namespace stoker
