#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace stoker::storage {

/// Lives for one call to storage. If that blocks, its time is added to the thread's `storage_wait`.
/// Going by time alone would also count large files and being preempted.
class CallTimer {
 public:
  /// The path must outlast the timer. A thread has one timer at a time.
  explicit CallTimer(const std::string& path);
  CallTimer(const CallTimer&) = delete;
  CallTimer& operator=(const CallTimer&) = delete;
  ~CallTimer();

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

}  // namespace stoker::storage
