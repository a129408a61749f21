#include "server/system/memory_claim.h"

#include <sys/mman.h>

#include <atomic>
#include <fstream>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "common/fail.h"
#include "common/service_socket.h"
#include "server/system/resources.h"

namespace stoker::system {
namespace {

using namespace std::chrono_literals;

/// For page tables, and for the small allocations that nobody claims.
constexpr std::size_t kUnclaimedBytes = std::size_t{32} << 20;

std::function<void(std::size_t)> reclaim_cache;
/// Of the claims that did not take turns.
std::atomic<std::size_t> all_pending_bytes = 0;
std::atomic<std::size_t> all_held_bytes = 0;

void count_reasons_to_be_killed(int change) {
  constexpr const char* kFile = "/proc/self/oom_score_adj";
  static std::mutex mutex;
  static int reasons = 0;
  static int usual_score = 0;
  const std::lock_guard lock(mutex);
  if (reasons == 0) std::ifstream(kFile) >> usual_score;
  reasons += change;
  std::ofstream(kFile) << (reasons > 0 ? 1000 : usual_score);
}

/// A socket's name serves as the lock, since a killed daemon leaves none behind. One that is
/// stopped must not hold up the others for ever.
Descriptor await_turn() {
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  while (true) {
    Descriptor turn = try_host_lock("memory");
    if (turn || std::chrono::steady_clock::now() > deadline) return turn;
    std::this_thread::sleep_for(5ms);
  }
}

std::shared_ptr<void> occupy(std::size_t size_bytes) {
  void* data = mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (data == MAP_FAILED) return nullptr;
  return {data, [size_bytes](void* owned) { munmap(owned, size_bytes); }};
}

/// Other daemons shrink their caches once the margin is eaten into, so this eats half of it, again
/// and again. Returns how much is available then.
std::size_t press_other_caches(const MemoryGauge& gauge, std::size_t wanted_bytes) {
  constexpr std::size_t kStepBytes = std::size_t{8} << 20;
  std::vector<std::shared_ptr<void>> occupied;
  for (auto last_step = std::chrono::steady_clock::now();;) {
    const MemoryRoom room = gauge.read();
    const std::size_t available_bytes = room.available_bytes + occupied.size() * kStepBytes;
    const auto now = std::chrono::steady_clock::now();
    if (available_bytes >= wanted_bytes + all_pending_bytes) return wanted_bytes;
    // Other samples' memory will be free when those are done.
    const bool is_likely = available_bytes + all_held_bytes + all_pending_bytes >= wanted_bytes;
    if (now - last_step > (is_likely ? 15s : 2s))
      return std::min(available_bytes, wanted_bytes - 1);
    auto step =
        room.available_bytes > room.margin_bytes() / 2 + kStepBytes ? occupy(kStepBytes) : nullptr;
    if (step) {
      occupied.push_back(std::move(step));
      last_step = now;
    } else {
      std::this_thread::sleep_for(5ms);
    }
  }
}

}  // namespace

FirstToBeKilled::FirstToBeKilled() { count_reasons_to_be_killed(1); }
FirstToBeKilled::~FirstToBeKilled() { count_reasons_to_be_killed(-1); }

void MemoryClaim::set_reclaimer(std::function<void(std::size_t)> reclaim) {
  reclaim_cache = std::move(reclaim);
}

MemoryClaim::MemoryClaim(std::size_t size_bytes, Purpose purpose) : size_bytes_(size_bytes) {
  if (size_bytes < kLargeBytes) return;
  const MemoryGauge gauge;
  MemoryRoom room = gauge.read();
  // Many daemons may each take so little at once.
  const bool is_little = size_bytes <= room.available_bytes / 32;
  if (!is_little) first_to_be_killed_.emplace();
  if (is_little || !purpose.is_concerted) {
    if ((all_pending_bytes += size_bytes) <= room.available_bytes / 4) {
      pending_bytes_ = size_bytes;
      return;
    }
    all_pending_bytes -= size_bytes;
  }

  turn_ = await_turn();
  if (!first_to_be_killed_) first_to_be_killed_.emplace();
  room = gauge.read();
  const std::size_t wanted_bytes = size_bytes + kUnclaimedBytes;
  std::size_t available_bytes = room.available_bytes;
  if (available_bytes >= wanted_bytes ||
      std::min(available_bytes + gauge.daemons_bytes(), room.limit_bytes) >= wanted_bytes) {
    const std::int64_t short_bytes = static_cast<std::int64_t>(size_bytes) - room.spare_bytes();
    if (short_bytes > 0 && reclaim_cache) reclaim_cache(short_bytes);
    available_bytes = press_other_caches(gauge, wanted_bytes);
  }
  if (available_bytes >= wanted_bytes) return;
  fail<OutOfMemory>(
      "{} needs {} bytes of memory, and {} are available; {}, or give the job more memory",
      purpose.subject, size_bytes, available_bytes - std::min(available_bytes, kUnclaimedBytes),
      purpose.remedy);
}

std::shared_ptr<void> MemoryClaim::hold() const {
  if (!first_to_be_killed_) return nullptr;
  all_held_bytes += size_bytes_;
  return {&all_held_bytes, [size_bytes = size_bytes_](void*) { all_held_bytes -= size_bytes; }};
}

MemoryClaim::~MemoryClaim() { all_pending_bytes -= pending_bytes_; }

}  // namespace stoker::system
