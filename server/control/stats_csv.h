#pragma once

#include <atomic>
#include <filesystem>
#include <future>
#include <string>

#include "common/descriptor.h"
#include "proto/status.pb.h"
#include "server/system/event_loop.h"

namespace stoker::control {

/// A row for each stream, again and again. For the event loop only, which it never blocks.
class StatsCsv {
 public:
  /// Adds to the file. A daemon of another rank than 0 puts that before the extension, since
  /// appends from several nodes can overwrite each other. Throws ConfigError.
  StatsCsv(system::EventLoop& loop, std::filesystem::path path, int rank);

  void add(const proto::Status& node);
  /// After the loop has stopped.
  void finish();

 private:
  void write_soon();
  void write(const std::string& text);

  system::EventLoop& loop_;
  std::filesystem::path path_;
  Descriptor file_;
  std::string unwritten_;
  bool is_writing_ = false;
  std::future<void> written_;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace stoker::control
