// The double's model of a GPU: streams whose work one thread runs, in any order that CUDA allows.
#pragma once

#include <unistd.h>

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <thread>
#include <vector>

#include "tests/cuda/double.h"

namespace stoker::cuda_double {

using Clock = std::chrono::steady_clock;

struct Moment {
  int stream = 0;
  std::optional<Clock::time_point> reached;
};

struct Work {
  std::shared_ptr<Moment> awaited;
  std::function<void()> run;
};

struct Stream {
  int number = 0;
  bool is_per_thread = false;
  std::deque<Work> queue;

  bool can_run() const {
    return !queue.empty() && (!queue.front().awaited || queue.front().awaited->reached);
  }
};

inline thread_local Stream* per_thread_stream = nullptr;
inline thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

/// All is guarded by the mutex, and work runs under it.
struct Machine {
  Machine() {
    std::thread([this] { run(); }).detach();
  }

  [[noreturn]] void run() {
    std::unique_lock lock(mutex);
    for (bool is_quiet = false;;) {
      std::vector<Stream*> ready;
      for (Stream& stream : streams) {
        if (stream.can_run() && (is_quiet || stream.number != behaviour.starved_stream)) {
          ready.push_back(&stream);
        }
      }
      if (ready.empty()) {
        is_quiet = queued.wait_for(lock, std::chrono::milliseconds(1)) == std::cv_status::timeout;
        continue;
      }
      std::deque<Work>& queue = ready[random() % ready.size()]->queue;
      if (queue.front().run) queue.front().run();
      queue.pop_front();
      is_quiet = false;
      progressed.notify_all();
    }
  }

  Stream& stream(cudaStream_t handle) {
    if (handle == cudaStreamPerThread) {
      if (per_thread_stream == nullptr) per_thread_stream = &streams.emplace_back(Stream{-1, true});
      return *per_thread_stream;
    }
    const bool is_default = handle == nullptr || handle == cudaStreamLegacy;
    return is_default ? streams.front() : *reinterpret_cast<Stream*>(handle);
  }

  /// The legacy stream and the threads' own wait for each other. All others are non-blocking.
  void enqueue(cudaStream_t handle, Work work) {
    Stream& own = stream(handle);
    for (Stream& other : streams) {
      const bool is_ordered = own.is_per_thread ? &other == &streams.front()
                                                : other.is_per_thread && &own == &streams.front();
      if (!is_ordered || other.queue.empty()) continue;
      const auto moment = std::make_shared<Moment>();
      other.queue.push_back({.run = [moment] { moment->reached = Clock::now(); }});
      own.queue.push_back({.awaited = moment});
    }
    own.queue.push_back(std::move(work));
    queued.notify_all();
  }

  std::shared_ptr<Moment> mark(cudaStream_t handle) {
    auto moment = std::make_shared<Moment>(Moment{stream(handle).number});
    enqueue(handle, {.run = [moment] { moment->reached = Clock::now(); }});
    return moment;
  }

  /// Holds the stream up for so long, from when it gets there.
  void delay(cudaStream_t handle, std::chrono::milliseconds time) {
    const auto over = std::make_shared<Moment>();
    const auto wait = [this, over, time] {
      std::this_thread::sleep_for(time);
      const std::lock_guard lock(mutex);
      over->reached = Clock::now();
      queued.notify_all();
    };
    enqueue(handle, {.run = [wait] { std::thread(wait).detach(); }});
    enqueue(handle, {.awaited = over});
  }

  /// Is reached after what is queued now on any stream, and waits for nothing that comes later.
  std::shared_ptr<Moment> mark_all() {
    const auto moment = std::make_shared<Moment>();
    const auto left = std::make_shared<int>(1);
    const auto arrive = [moment, left] {
      if (--*left == 0) moment->reached = Clock::now();
    };
    for (Stream& each : streams) {
      if (each.queue.empty()) continue;
      ++*left;
      each.queue.push_back({.run = arrive});
    }
    arrive();
    queued.notify_all();
    return moment;
  }

  bool is_known(const void* data) const {
    const auto after = known_memory.upper_bound(static_cast<const char*>(data));
    return after != known_memory.begin() && data < std::prev(after)->second;
  }

  const pid_t process = getpid();
  std::mutex mutex;
  std::condition_variable queued;
  std::condition_variable progressed;
  Behaviour behaviour;
  Record record;
  std::thread::id trainer;
  std::minstd_rand random;
  std::list<Stream> streams{1};
  int last_stream = 0;
  bool is_capturing = false;
  unsigned device_flags = cudaDeviceScheduleAuto;
  /// Device and pinned memory, from start to end.
  std::map<const char*, const char*> known_memory;
};

/// Holds the machine for one call.
class Call {
 public:
  Call() {
    // CUDA cannot be used in a forked child.
    if (getpid() != machine().process) std::abort();
    lock_ = std::unique_lock(machine().mutex);
  }

  Machine* operator->() const { return &machine(); }
  void await(const std::shared_ptr<Moment>& moment) {
    machine().progressed.wait(lock_, [&] { return moment->reached.has_value(); });
  }
  void await_all() { await(machine().mark_all()); }

  /// For a call that a capture on another thread forbids by default.
  Call& unsafe() {
    if (machine().is_capturing && capture_mode != cudaStreamCaptureModeRelaxed) {
      ++machine().record.capture_violations;
    }
    return *this;
  }

  /// Begins a wait for the whole GPU.
  std::shared_ptr<Moment> synchronization() {
    Record& record = machine().record;
    ++record.synchronizations;
    if (std::this_thread::get_id() == machine().trainer) ++record.trainer_synchronizations;
    if (machine().is_capturing) ++record.capture_violations;
    if (!machine().behaviour.synchronizing_does_nothing) return machine().mark_all();
    return std::make_shared<Moment>(Moment{.reached = Clock::now()});
  }

 private:
  static Machine& machine() {
    static auto* const only = new Machine;
    return *only;
  }

  std::unique_lock<std::mutex> lock_;
};

}  // namespace stoker::cuda_double
