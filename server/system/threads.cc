#include "server/system/threads.h"

#include <pthread.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <mutex>

#include "common/fail.h"
#include "server/system/resources.h"

namespace stoker::system {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxExtraThreads = 1024;

std::atomic<int> extra_threads = 0;

int affordable_with(int running) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return static_cast<int>(std::min<rlim_t>((thread_room() + running) / 2, files.rlim_cur / 4));
}

}  // namespace

std::thread start_thread(const char* name, std::function<void()> run) {
  try {
    return std::thread([name, run = std::move(run)] {
      pthread_setname_np(pthread_self(), name);
      run();
    });
  } catch (const std::system_error& error) {
    fail<ServiceError>("stokerd cannot start a thread: {}; {}", error.what(), kThreadLimitRemedy);
  }
}

int affordable_threads() { return affordable_with(0); }

bool start_extra_thread(const char* name, Urgency urgency, std::function<void()> run) {
  static std::mutex mutex;
  static int allowed = 0;
  static std::chrono::steady_clock::time_point next_look;
  static bool has_warned = false;
  const std::lock_guard lock(mutex);
  if (const auto now = std::chrono::steady_clock::now(); now >= next_look) {
    allowed = std::min(affordable_with(extra_threads), kMaxExtraThreads);
    // Callers hold locks, and on a crowded node counting is slow.
    next_look = now + 1s + 1000 * (std::chrono::steady_clock::now() - now);
  }
  if (extra_threads < (urgency == Urgency::kHigh ? allowed : allowed - allowed / 3)) {
    try {
      start_thread(name, [run = std::move(run)] {
        run();
        --extra_threads;
      }).detach();
      ++extra_threads;
      return true;
    } catch (const ServiceError&) {
      allowed = 0;
    }
  }
  if (!std::exchange(has_warned, true)) {
    spdlog::warn(
        "the job's limits allow only {} thread(s) to wait for slow storage; raise `ulimit -n`, "
        "`ulimit -u` or its limit of tasks",
        extra_threads.load());
  }
  return false;
}

}  // namespace stoker::system
