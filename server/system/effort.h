#pragma once

// What a sample costs is noted by each stage in its thread's record, without a lock or an atomic.
// Reading the clock would be felt on small images, so only some samples have their stages timed.

#include <array>
#include <chrono>
#include <cstdint>
#include <utility>

namespace stoker {

enum class Stage : std::uint8_t { kRead, kDecode, kAugment, kFinish };
enum class Origin : std::uint8_t { kMemory, kKeptPixels, kKeptFile, kPeer, kStorage };

struct Effort {
  using Clock = std::chrono::steady_clock;

  /// Those of a sample that is not timed stay 0. Reading includes the two waits.
  std::array<Clock::duration, 4> stages{};
  Clock::duration storage_wait{};
  Clock::duration peer_wait{};
  std::uint32_t peer_bytes = 0;
  Origin origin = Origin::kMemory;
  bool had_index = false;
  bool is_timed = false;

  Clock::duration& operator[](Stage stage) { return stages[static_cast<int>(stage)]; }
  Clock::duration operator[](Stage stage) const { return stages[static_cast<int>(stage)]; }
};

inline constinit thread_local Effort thread_effort;

/// Books its lifetime to a stage, less that of any timer within it.
class StageTimer {
 public:
  explicit StageTimer(Stage stage) : stage_(stage) {
    if (!thread_effort.is_timed) return;
    outer_ = std::exchange(innermost, this);
    began_ = Effort::Clock::now();
  }
  StageTimer(const StageTimer&) = delete;
  StageTimer& operator=(const StageTimer&) = delete;
  ~StageTimer() {
    if (!thread_effort.is_timed) return;
    const auto taken = Effort::Clock::now() - began_;
    thread_effort[stage_] += taken;
    innermost = outer_;
    if (outer_ != nullptr) thread_effort[outer_->stage_] -= taken;
  }

 private:
  static inline constinit thread_local StageTimer* innermost = nullptr;

  Stage stage_;
  StageTimer* outer_ = nullptr;
  Effort::Clock::time_point began_;
};

}  // namespace stoker
