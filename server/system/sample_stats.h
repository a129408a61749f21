#pragma once

// What a sample costs is noted by each stage in its thread's record, without a lock or an atomic.
// Reading the clock would be felt on small images, so only some samples have their stages timed.

#include <array>
#include <chrono>
#include <cstdint>
#include <utility>

namespace stoker::system {

enum class Stage : std::uint8_t { kRead, kDecode, kAugment, kFinish };
enum class Origin : std::uint8_t {
  kMemory,
  kCachedPixels,
  kCachedPacked,
  kCachedFile,
  kDisk,
  kPeer,
  kStorage
};

struct SampleStats {
  using Clock = std::chrono::steady_clock;

  /// Those of a sample that is not timed stay 0. Reading includes the two waits.
  std::array<Clock::duration, 4> stages{};
  Clock::duration storage_wait{};
  Clock::duration peer_wait{};
  std::uint32_t peer_bytes = 0;
  Origin origin = Origin::kMemory;
  bool had_index = false;
  /// Over HTTP. The second says whether the last answer's first byte took longer than the rest.
  bool has_asked_server = false;
  bool was_mostly_latency = false;
  /// Its file has gray levels that eight bits cannot hold.
  bool has_clamped_levels = false;
  /// These two are set before the sample is made. There is time while its trainer has batches
  /// waiting.
  bool is_timed = false;
  bool has_time_to_spare = false;

  Clock::duration& operator[](Stage stage) { return stages[static_cast<int>(stage)]; }
  Clock::duration operator[](Stage stage) const { return stages[static_cast<int>(stage)]; }
};

inline constinit thread_local SampleStats thread_stats;

/// Books its lifetime to a stage, less that of any timer within it.
class StageTimer {
 public:
  explicit StageTimer(Stage stage) : stage_(stage) {
    if (!thread_stats.is_timed) return;
    outer_ = std::exchange(innermost, this);
    began_ = SampleStats::Clock::now();
  }
  StageTimer(const StageTimer&) = delete;
  StageTimer& operator=(const StageTimer&) = delete;
  ~StageTimer() {
    if (!thread_stats.is_timed) return;
    const auto taken = SampleStats::Clock::now() - began_;
    thread_stats[stage_] += taken;
    innermost = outer_;
    if (outer_ != nullptr) thread_stats[outer_->stage_] -= taken;
  }

 private:
  static inline constinit thread_local StageTimer* innermost = nullptr;

  Stage stage_;
  StageTimer* outer_ = nullptr;
  SampleStats::Clock::time_point began_;
};

}  // namespace stoker::system
