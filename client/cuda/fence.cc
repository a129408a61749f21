#include "client/cuda/fence.h"

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "client/cuda/driver.h"
#include "client/cuda/runtime.h"
#include "stoker/error.h"

namespace stoker {
namespace {

using namespace std::chrono_literals;

thread_local bool is_fence_thread = false;

/// One for the process, and never destroyed.
class Synchronizer {
 public:
  /// Null in a forked child.
  static Synchronizer* instance() {
    static auto* const synchronizer = new Synchronizer;
    return synchronizer->mark_.is_inherited() ? nullptr : synchronizer;
  }

  void defer(std::shared_ptr<void> object) {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::move(object));
  }

  void begin() {
    std::unique_lock lock(mutex_);
    if (waiting_.empty() || is_busy_ || is_exiting_) return;
    if (!has_thread_ && !start_thread()) return;
    is_busy_ = true;
    covered_.swap(waiting_);
    has_begun_ = false;
    changed_.notify_all();
    // The trainer may start a capture as soon as next() returns.
    changed_.wait_for(lock, 1s, [&] { return has_begun_; });
  }

  bool is_busy() {
    const std::lock_guard lock(mutex_);
    return is_busy_;
  }

  /// Begins one now, or after the one under way.
  void begin_soon() {
    {
      const std::lock_guard lock(mutex_);
      is_wanted_ = is_busy_;
    }
    begin();
  }

  bool await_idle(Fence::Deadline deadline) {
    std::unique_lock lock(mutex_);
    return changed_.wait_until(lock, deadline, [&] { return !is_busy_; });
  }

 private:
  /// At a limit of threads, the next begin() tries again.
  bool start_thread() {
    try {
      std::thread([this] { run(); }).detach();
    } catch (const std::system_error&) {
      return false;
    }
    // This runs before CUDA's own teardown, which must not meet a call in progress.
    std::atexit([] {
      Synchronizer* self = instance();
      if (self == nullptr) return;
      std::unique_lock lock(self->mutex_);
      self->is_exiting_ = true;
      self->changed_.wait_for(lock, 10s, [&] { return !self->is_busy_; });
    });
    return has_thread_ = true;
  }

  [[noreturn]] void run() {
    pthread_setname_np(pthread_self(), "stoker-fence");
    is_fence_thread = true;
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return is_busy_; });
      lock.unlock();
      const bool synchronized = synchronize();
      if (synchronized) covered_.clear();
      lock.lock();
      waiting_.insert(waiting_.end(), covered_.begin(), covered_.end());
      covered_.clear();
      has_begun_ = true;
      is_busy_ = std::exchange(is_wanted_, false) && synchronized && !is_exiting_;
      if (is_busy_) covered_.swap(waiting_);
      changed_.notify_all();
    }
  }

  bool synchronize() {
    try {
      std::vector<std::pair<int, std::optional<Event>>> ends;
      for (const int gpu : active_gpus()) {
        const GpuScope scope(gpu);
        ends.emplace_back(gpu, Event::after_all_work(gpu));
      }
      note_begun();
      for (const auto& [gpu, end] : ends) {
        const GpuScope scope(gpu);
        if (!end) synchronize_asleep();
        while (end && !end->is_complete()) std::this_thread::sleep_for(500us);
      }
    } catch (const ServiceError&) {
      return false;
    }
    return true;
  }

  void note_begun() {
    const std::lock_guard lock(mutex_);
    has_begun_ = true;
    changed_.notify_all();
  }

  ForkMark mark_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::shared_ptr<void>> waiting_;
  /// The thread's own while it is busy. All else is guarded by mutex_.
  std::vector<std::shared_ptr<void>> covered_;
  bool has_thread_ = false;
  bool is_busy_ = false;
  bool has_begun_ = false;
  bool is_wanted_ = false;
  bool is_exiting_ = false;
};

}  // namespace

void Fence::defer(std::shared_ptr<void> object) const {
  Synchronizer* synchronizer = Synchronizer::instance();
  if (synchronizer == nullptr) return;
  synchronizer->defer(std::move(object));
  if (is_closed_) synchronizer->begin_soon();
}

void Fence::dispose(std::shared_ptr<void> object) {
  if (!is_fence_thread) Fence().defer(std::move(object));
}

bool Fence::finish(Deadline deadline) {
  Synchronizer* synchronizer = Synchronizer::instance();
  if (synchronizer == nullptr) return true;
  synchronizer->begin_soon();
  return synchronizer->await_idle(deadline);
}

void Fence::begin() {
  if (Synchronizer* synchronizer = Synchronizer::instance()) synchronizer->begin();
}

bool Fence::is_under_way() {
  Synchronizer* synchronizer = Synchronizer::instance();
  return synchronizer != nullptr && synchronizer->is_busy();
}

void Fence::close() {
  is_closed_ = true;
  if (Synchronizer* synchronizer = Synchronizer::instance()) synchronizer->begin_soon();
}

}  // namespace stoker
