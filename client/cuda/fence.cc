#include "client/cuda/fence.h"

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "client/cuda/driver.h"
#include "client/cuda/runtime.h"

namespace stoker {
namespace {

using namespace std::chrono_literals;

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
    if (!std::exchange(has_thread_, true)) start_thread();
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

 private:
  void start_thread() {
    std::thread([this] { run(); }).detach();
    // This runs before CUDA's own teardown, which must not meet a call in progress.
    std::atexit([] {
      Synchronizer* self = instance();
      if (self == nullptr) return;
      std::unique_lock lock(self->mutex_);
      self->is_exiting_ = true;
      self->changed_.wait_for(lock, 10s, [&] { return !self->is_busy_; });
    });
  }

  [[noreturn]] void run() {
    pthread_setname_np(pthread_self(), "stoker-fence");
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return is_busy_; });
      has_begun_ = true;
      changed_.notify_all();
      lock.unlock();
      const bool synchronized = synchronize();
      if (synchronized) covered_.clear();
      lock.lock();
      waiting_.insert(waiting_.end(), covered_.begin(), covered_.end());
      covered_.clear();
      is_busy_ = std::exchange(is_wanted_, false) && synchronized && !is_exiting_;
      if (is_busy_) covered_.swap(waiting_);
      changed_.notify_all();
    }
  }

  static bool synchronize() {
    bool synchronized = true;
    for (const int gpu : active_gpus()) {
      const GpuScope scope(gpu);
      synchronized = cudaDeviceSynchronize() == cudaSuccess && synchronized;
    }
    cudaGetLastError();
    return synchronized;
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
