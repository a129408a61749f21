#pragma once

// When the user drops memory that went to a stream which Stoker does not know, work on it may still
// be queued. Only a synchronisation of the whole GPU, begun after the drop, proves otherwise. A
// thread of its own does that, so the trainer never waits for it. Such a call would break a graph
// capture, so while a loader is open it is begun from next() alone, where no capture is under way.

#include <atomic>
#include <chrono>
#include <memory>

namespace stoker {

class Fence {
 public:
  using Deadline = std::chrono::steady_clock::time_point;

  /// Keeps the object until all the work that is now queued on this process's GPUs has ended.
  /// On any thread. A forked child, which has no such work, drops it at once.
  void defer(std::shared_ptr<void> object) const;
  /// For an object whose destruction waits for the GPU. That happens on the fence's thread.
  static void dispose(std::shared_ptr<void> object);
  /// Waits for what has been deferred. False if that is still kept at the deadline.
  static bool finish(Deadline deadline);
  /// Begins a synchronisation, if anything waits for one.
  static void begin();
  static bool is_under_way();
  /// From now on no next() will come, so defer() begins one itself.
  void close();

 private:
  std::atomic<bool> is_closed_ = false;
};

}  // namespace stoker
