#include "server/control/stats_csv.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <boost/algorithm/string/replace.hpp>

#include "common/fail.h"

namespace stoker::control {
namespace {

/// A spreadsheet would take some first letters for the start of a formula.
std::string text_cell(const std::string& text) {
  const bool is_risky = text.find_first_of("=+-@\t\r") == 0;
  return fmt::format("\"{}{}\"", is_risky ? "'" : "", boost::replace_all_copy(text, "\"", "\"\""));
}

/// Names and values.
std::vector<std::pair<std::string, std::string>> cells_of(const proto::Status& node,
                                                          const proto::StreamStatus& stream) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  std::vector<std::pair<std::string, std::string>> cells{
      {"unix_time", fmt::format("{:.3f}", now.count())},
      {"service", text_cell(node.service())},
      {"host", text_cell(node.host())},
      {"dataset", text_cell(stream.dataset())},
      {"verdict", node.verdict().cause()}};
  const auto add = [&](const std::string& name, double value) {
    cells.emplace_back(name, fmt::format("{:.12g}", value));
  };
  add("stream", stream.id());
  add("rank", stream.rank());
  add("epoch", stream.epoch());
  add("position", stream.position());
  add("samples_per_second", stream.flow().samples_per_second());
  add("bytes_per_second", stream.flow().bytes_per_second());
  add("waiting_share", stream.flow().waiting_share());
  add("wait_p50_seconds", stream.wait_p50_seconds());
  add("wait_p99_seconds", stream.wait_p99_seconds());
  add("ring_fill", stream.ring_fill());
  for (int number = 1; number <= proto::Totals::kCopySecondsFieldNumber; ++number) {
    const auto* field = proto::Totals::descriptor()->FindFieldByNumber(number);
    add(std::string(field->name()),
        proto::Totals::GetReflection()->GetDouble(stream.flow().totals(), field));
  }
  add("worker_seconds", stream.flow().totals().worker_seconds());
  return cells;
}

}  // namespace

StatsCsv::StatsCsv(system::EventLoop& loop, std::filesystem::path path, int rank)
    : loop_(loop), path_(std::move(path)) {
  if (rank > 0) path_.replace_extension(fmt::format(".{}{}", rank, path_.extension().string()));
  file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file_) fail<ConfigError>("cannot open {} for --stats-csv: {}", path_.string(), errno_text());
  if (lseek(file_.get(), 0, SEEK_END) > 0) return;
  for (const auto& [name, value] : cells_of({}, {})) unwritten_ += name + ",";
  unwritten_.back() = '\n';
}

void StatsCsv::add(const proto::Status& node) {
  constexpr std::size_t kMaxUnwrittenBytes = std::size_t{16} << 20;
  if (has_failed_ || unwritten_.size() > kMaxUnwrittenBytes) return;
  for (const proto::StreamStatus& stream : node.streams()) {
    for (const auto& [name, value] : cells_of(node, stream)) unwritten_ += value + ",";
    unwritten_.back() = '\n';
  }
  write_soon();
}

void StatsCsv::write_soon() {
  if (has_failed_ || unwritten_.empty() || std::exchange(is_writing_, true)) return;
  const auto task = std::make_shared<std::packaged_task<void()>>(
      [this, text = std::exchange(unwritten_, {})] { write(text); });
  written_ = task->get_future();
  loop_.offload([task] { (*task)(); },
                [this](const std::exception_ptr&) {
                  is_writing_ = false;
                  write_soon();
                });
}

void StatsCsv::finish() {
  // The process is about to end, but not to hang on a file system that has gone.
  if (written_.valid() && written_.wait_for(std::chrono::seconds(2)) != std::future_status::ready) {
    return;
  }
  write(unwritten_);
}

void StatsCsv::write(const std::string& text) {
  if (has_failed_ || dprintf(file_.get(), "%s", text.c_str()) >= 0) return;
  spdlog::warn("no more is written to {}: {}", path_.string(), errno_text());
  has_failed_ = true;
}

}  // namespace stoker::control
