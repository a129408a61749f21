#include "server/cache/memory_watch.h"

#include <algorithm>

#include "server/system/memory_claim.h"
#include "server/system/resources.h"
#include "server/system/threads.h"

namespace stoker::cache {
namespace {

using namespace std::chrono_literals;

/// Several threads together hardly touch fresh memory faster.
constexpr double kFastestGrowthBytesPerSecond = 20e9;

/// Until a trainer could have eaten a quarter of the margin.
std::chrono::duration<double> safe_pause(const system::MemoryRoom& room) {
  const double room_bytes = static_cast<double>(std::max<std::int64_t>(room.spare_bytes(), 0)) +
                            static_cast<double>(room.margin_bytes()) / 4;
  return std::clamp<std::chrono::duration<double>>(1s * (room_bytes / kFastestGrowthBytesPerSecond),
                                                   5ms, 1s);
}

}  // namespace

MemoryWatch::MemoryWatch(Cache& cache)
    : cache_(cache), thread_(system::start_thread("stoker-memory", [this] { watch(); })) {
  system::MemoryClaim::set_reclaimer(
      [&cache](std::size_t size_bytes) { cache.give_up(size_bytes); });
}

MemoryWatch::~MemoryWatch() {
  system::MemoryClaim::set_reclaimer(nullptr);
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

std::int64_t MemoryWatch::spare_bytes() {
  const std::int64_t spare_bytes = system::memory_room().spare_bytes();
  const std::lock_guard lock(mutex_);
  may_have_grown_ = true;
  changed_.notify_one();
  return spare_bytes;
}

void MemoryWatch::watch() {
  std::optional<system::FirstToBeKilled> first_to_be_killed;
  std::optional<system::MemoryGauge> gauge;
  std::chrono::steady_clock::time_point gauge_made;
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    may_have_grown_ = false;
    lock.unlock();
    if (cache_.size_bytes() <= kHarmlessBytes) {
      first_to_be_killed.reset();
      lock.lock();
      changed_.wait(lock, [&] { return may_have_grown_ || stopping_; });
      continue;
    }
    if (!first_to_be_killed) first_to_be_killed.emplace();
    // Limits may change while a job runs.
    if (const auto now = std::chrono::steady_clock::now(); !gauge || now - gauge_made > 1s) {
      gauge.emplace();
      gauge_made = now;
    }
    const system::MemoryRoom room = gauge->read();
    if (room.spare_bytes() < 0) cache_.give_up(-room.spare_bytes());
    lock.lock();
    changed_.wait_for(lock, safe_pause(room), [&] { return stopping_; });
  }
}

}  // namespace stoker::cache
