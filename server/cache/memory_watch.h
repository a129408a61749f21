#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "server/cache/cache.h"

namespace stoker::cache {

/// Shrinks the cache before a growing trainer can reach the memory limit: the less room is left,
/// the sooner its thread looks again. Should a trainer be quicker still, the kernel is told to kill
/// the daemon. While the cache holds at most kHarmlessBytes, the thread sleeps.
class MemoryWatch {
 public:
  static constexpr std::size_t kHarmlessBytes = std::size_t{8} << 20;

  explicit MemoryWatch(Cache& cache);
  ~MemoryWatch();

  /// For the cache, which asks before it grows.
  std::int64_t spare_bytes();

 private:
  void watch();

  Cache& cache_;
  std::mutex mutex_;
  std::condition_variable changed_;
  /// Both are guarded by mutex_, which is never held while the cache is called.
  bool may_have_grown_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace stoker::cache
