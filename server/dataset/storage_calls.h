#pragma once

#include <sys/resource.h>

#include <chrono>

#include "common/fail.h"
#include "server/system/effort.h"

namespace stoker {

/// Books a call that has blocked to the thread's effort. Time alone would also count large files
/// and being preempted.
class StorageTimer {
 public:
  ~StorageTimer() {
    const auto taken = std::chrono::steady_clock::now() - began_;
    if (taken > kSlowCall && times_blocked() > blocked_before_) thread_effort.storage_wait += taken;
  }

 private:
  static constexpr std::chrono::microseconds kSlowCall{100};

  static long times_blocked() {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
  }

  long blocked_before_ = times_blocked();
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
};

/// Throws errno as a SampleError, or as a ServiceError if the file is not to blame.
[[noreturn]] inline void fail_to_read() {
  if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) {
    fail<ServiceError>("stokerd cannot open more files: {}", errno_text());
  }
  throw SampleError(errno_text());
}

/// While a dataset is being opened, a file that cannot be read is the configuration's fault.
template <class Action>
auto opening(const std::string& path, const Action& action) {
  try {
    return action();
  } catch (const SampleError& error) {
    fail<ConfigError>("cannot read {}: {}", path, error.what());
  }
}

}  // namespace stoker
