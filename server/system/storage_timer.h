#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace stoker {

/// Lives for one call to storage. If that blocks, its time is booked to the thread's effort; time
/// alone would also count large files and being preempted.
class StorageTimer {
 public:
  /// The path must outlast the timer. A thread has one timer at a time.
  explicit StorageTimer(const std::string& path);
  StorageTimer(const StorageTimer&) = delete;
  StorageTimer& operator=(const StorageTimer&) = delete;
  ~StorageTimer();

 private:
  long blocked_before_;
};

struct SlowCall {
  std::string path;
  std::chrono::duration<double> time{};
  bool is_pending = false;
};

/// The slowest of the calls that are under way or have just ended, unless all were quick.
std::optional<SlowCall> slowest_storage_call();

}  // namespace stoker
