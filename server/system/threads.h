#pragma once

#include <cstdint>
#include <functional>
#include <thread>

namespace stoker::system {

/// For a thread that the daemon cannot do without. Throws ServiceError.
std::thread start_thread(const char* name, std::function<void()> run);

/// How many threads one pool may have, so that the job's limits leave threads for the trainers, and
/// descriptors for other things than the files that are being read.
int affordable_threads();

/// The last third of the extra threads is kept for urgent use.
enum class Urgency : std::uint8_t { kLow, kHigh };

/// For a thread that only saves time. It is detached. False if no more are affordable.
bool start_extra_thread(const char* name, Urgency urgency, std::function<void()> run);

/// While this lives, the thread waits for storage or a peer, and another may have its CPU.
class Blocking {
 public:
  /// Set by a pool for its own threads.
  static inline thread_local std::function<void(bool is_blocked)> listener;

  Blocking() {
    if (listener) listener(true);
  }
  Blocking(const Blocking&) = delete;
  Blocking& operator=(const Blocking&) = delete;
  ~Blocking() {
    if (listener) listener(false);
  }
};

}  // namespace stoker::system
