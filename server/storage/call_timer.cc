#include "server/storage/call_timer.h"

#include <sys/resource.h>

#include <mutex>
#include <set>

#include "server/system/sample_stats.h"

namespace stoker::storage {
namespace {

using namespace std::chrono_literals;

constexpr auto kBlockedFrom = 100us;
constexpr auto kWorthNamingFrom = 20ms;
constexpr auto kRememberedFor = 2s;

long times_blocked() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

struct ThreadCall;

/// Never destroyed, since a thread that is stuck in storage may outlive main().
struct AllCalls {
  std::mutex mutex;
  std::set<ThreadCall*> threads;
  SlowCall ended;
  system::SampleStats::Clock::time_point ended_at;

  static AllCalls& get() {
    static auto* const all = new AllCalls;
    return *all;
  }
};

/// With a mutex of its own, so that quick calls on many threads share none.
struct ThreadCall {
  ThreadCall() {
    const std::lock_guard lock(AllCalls::get().mutex);
    AllCalls::get().threads.insert(this);
  }
  ~ThreadCall() {
    const std::lock_guard lock(AllCalls::get().mutex);
    AllCalls::get().threads.erase(this);
  }

  std::mutex mutex;
  /// Null between calls.
  const std::string* path = nullptr;
  system::SampleStats::Clock::time_point began;
};

thread_local ThreadCall own_call;

}  // namespace

CallTimer::CallTimer(const std::string& path) : blocked_before_(times_blocked()) {
  const std::lock_guard lock(own_call.mutex);
  own_call.path = &path;
  own_call.began = system::SampleStats::Clock::now();
}

CallTimer::~CallTimer() {
  const auto now = system::SampleStats::Clock::now();
  const auto taken = now - own_call.began;
  if (taken > kBlockedFrom && times_blocked() > blocked_before_) {
    system::thread_stats.storage_wait += taken;
    if (taken > kWorthNamingFrom) {
      AllCalls& all = AllCalls::get();
      const std::lock_guard lock(all.mutex);
      if (taken > all.ended.time || now - all.ended_at > kRememberedFor / 2) {
        all.ended = {*own_call.path, taken};
        all.ended_at = now;
      }
    }
  }
  const std::lock_guard lock(own_call.mutex);
  own_call.path = nullptr;
}

std::optional<SlowCall> slowest_storage_call() {
  AllCalls& all = AllCalls::get();
  const std::lock_guard lock(all.mutex);
  const auto now = system::SampleStats::Clock::now();
  SlowCall slowest = now - all.ended_at < kRememberedFor ? all.ended : SlowCall();
  for (ThreadCall* call : all.threads) {
    const std::lock_guard of_thread(call->mutex);
    if (call->path != nullptr && now - call->began > slowest.time) {
      slowest = {*call->path, now - call->began, true};
    }
  }
  return slowest.time > kWorthNamingFrom ? std::optional(slowest) : std::nullopt;
}

}  // namespace stoker::storage
