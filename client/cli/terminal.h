#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace google::protobuf {
class Message;
}

namespace stoker {

/// With '?' for each control character, so that a file's name cannot send escape sequences.
std::string printable(const std::string& text);
/// Rounded, as in 12,345.
std::string with_commas(double number);
void print_json(const google::protobuf::Message& report);

/// The first row is the heading. The first and last columns are set to the left if `has_names`.
std::string as_table(const std::vector<std::vector<std::string>>& rows, bool has_names);

/// On standard error, and only if that is a terminal.
class ProgressBar {
 public:
  /// The total is 0 if it is not known.
  ProgressBar(std::string label, std::int64_t total, std::chrono::milliseconds elapsed = {});
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// With the rate, and the time left if the part that is done is known.
  void show(std::int64_t done) const;
  void show(std::int64_t done, double part_done) const;

 private:
  std::string label_;
  std::int64_t total_;
  bool is_shown_;
  std::chrono::steady_clock::time_point began_;
};

/// Has a bar shown whenever a dataset takes a while to list.
void show_listings();

}  // namespace stoker
