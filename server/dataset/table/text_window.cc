#include "server/dataset/table/text_window.h"

#include <algorithm>

#include "common/fail.h"

namespace stoker::dataset {
namespace {

[[noreturn]] void fail_on_binary(std::string_view beginning) {
  if (beginning.starts_with("PAR1")) {
    throw ConfigError("it is Parquet, which is read in Python, from a file named .parquet");
  }
  if (beginning.starts_with("\x1f\x8b")) throw ConfigError("it is compressed; unpack it");
  throw ConfigError("it is UTF-16, a workbook or otherwise binary; save it as CSV in UTF-8");
}

}  // namespace

TextWindow::TextWindow(std::int64_t size_bytes, Read read, Progress& progress)
    : size_bytes_(size_bytes), read_(std::move(read)), progress_(progress) {
  const std::size_t room_bytes = std::min<std::size_t>(size_bytes, 3 * kMaxRowBytes);
  room_ = {reinterpret_cast<char*>(buffer_.resize(room_bytes)), room_bytes};
  progress_.total = size_bytes;
}

std::string_view TextWindow::ahead() {
  if (ahead_.size() > kMaxRowBytes || read_bytes_ == size_bytes_) return ahead_;
  std::ranges::copy(ahead_, room_.begin());
  const std::span fresh =
      room_.subspan(ahead_.size(),
                    std::min<std::size_t>(room_.size() - ahead_.size(), size_bytes_ - read_bytes_));
  read_(read_bytes_, fresh);
  progress_.done = read_bytes_;
  read_bytes_ += std::ssize(fresh);
  ahead_ = {room_.data(), ahead_.size() + fresh.size()};
  if (ahead_.find('\0') != std::string_view::npos) fail_on_binary(ahead_);
  return ahead_;
}

void TextWindow::check_row(std::size_t size_bytes) {
  if (size_bytes > kMaxRowBytes) {
    fail<ConfigError>("the row is over the limit of {} MiB; a table has a row for each image",
                      kMaxRowBytes >> 20);
  }
}

}  // namespace stoker::dataset
