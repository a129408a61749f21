#include "tests/cuda/double.h"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <thread>

#include "client/cuda/driver.h"
#include "client/cuda/touch_kernel.h"

namespace stoker::cuda_double {
namespace {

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
  std::deque<Work> queue;

  bool can_run() const {
    return !queue.empty() && (!queue.front().awaited || queue.front().awaited->reached);
  }
};

std::array gpu_numbers{0, 1};
thread_local int selected_gpu = 0;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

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
    const bool is_default = handle == nullptr || handle == cudaStreamLegacy;
    return is_default ? streams.front() : *reinterpret_cast<Stream*>(handle);
  }

  void enqueue(cudaStream_t handle, Work work) {
    stream(handle).queue.push_back(std::move(work));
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

  /// For what is queued now, and not for what comes later.
  void await_all(std::unique_lock<std::mutex>& lock) {
    std::vector<std::shared_ptr<Moment>> ends;
    for (Stream& each : streams) {
      if (!each.queue.empty()) ends.push_back(mark(reinterpret_cast<cudaStream_t>(&each)));
    }
    for (const auto& end : ends) progressed.wait(lock, [&] { return end->reached.has_value(); });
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
  void await_all() { machine().await_all(lock_); }

  /// For a call that needs a context, and that a capture on another thread forbids by default.
  Call& unsafe() {
    machine().record.gpus_used.insert(selected_gpu);
    if (machine().is_capturing && capture_mode != cudaStreamCaptureModeRelaxed) {
      ++machine().record.capture_violations;
    }
    return *this;
  }

  void synchronize() {
    Record& record = machine().record;
    ++record.synchronizations;
    if (std::this_thread::get_id() == machine().trainer) ++record.trainer_synchronizations;
    if (machine().is_capturing) ++record.capture_violations;
    if (!machine().behaviour.synchronizing_does_nothing) await_all();
  }

 private:
  static Machine& machine() {
    static auto* const only = new Machine;
    return *only;
  }

  std::unique_lock<std::mutex> lock_;
};

std::shared_ptr<Moment>& moment_of(cudaEvent_t event) {
  return *reinterpret_cast<std::shared_ptr<Moment>*>(event);
}

cudaError_t remember(void* data, std::size_t size_bytes) {
  Call().unsafe()->known_memory[static_cast<char*>(data)] = static_cast<char*>(data) + size_bytes;
  return cudaSuccess;
}

cudaError_t allocate(void** data, std::size_t size_bytes) {
  *data = std::memset(std::aligned_alloc(256, (size_bytes + 255) / 256 * 256), 0xa5, size_bytes);
  ++Call()->record.allocations;
  return remember(*data, size_bytes);
}

cudaError_t forget(void* data) {
  Call call;
  call.unsafe().synchronize();
  call.await_all();
  call->known_memory.erase(static_cast<char*>(data));
  return cudaSuccess;
}

cudaError_t release(void* data) {
  forget(data);
  std::free(data);
  return cudaSuccess;
}

template <class Element>
void run_kernel(const FinishJob& job) {
  if (job.touches != nullptr) {
    for (int image = 0; image < job.images; ++image) {
      for (int at = 0; at < job.channels * job.pixels; ++at)
        touch_kernel::store_element<Element>(job, image, at);
    }
    return;
  }
  using namespace finish_kernel;
  const auto shared = std::make_unique<Shared<Element>>();
  for (int thread = 0; thread < kThreads; ++thread) fill_table(job, *shared, thread);
  for (unsigned index = 0; index < tile_count(job); ++index) {
    const Tile tile = tile_at(job, index);
    for (int thread = 0; thread < kThreads; ++thread) load_tile(job, tile, *shared, thread);
    for (int thread = 0; thread < kThreads; ++thread) store_tile(job, tile, *shared, thread);
  }
}

}  // namespace

void reset(const Behaviour& behaviour) {
  Call call;
  call.await_all();
  call->behaviour = behaviour;
  call->record = {};
  call->trainer = std::this_thread::get_id();
  call->random.seed(behaviour.seed + 1);
  call->last_stream = 0;
}

Record record() { return Call()->record; }

void drain() { Call().await_all(); }

void launch_kernel(cudaStream_t stream, std::chrono::milliseconds time) {
  Call()->delay(stream, time);
}

void set_capturing(bool is_capturing) { Call()->is_capturing = is_capturing; }

void run_finish_kernel(const FinishJob& job) {
  const std::size_t bytes = element_bytes(job.finishing.dtype);
  if (bytes == 4) run_kernel<std::uint32_t>(job);
  if (bytes == 2) run_kernel<std::uint16_t>(job);
  if (bytes == 1) run_kernel<std::uint8_t>(job);
}

}  // namespace stoker::cuda_double

using namespace stoker::cuda_double;

namespace stoker {

void* current_context() { return &gpu_numbers.at(selected_gpu); }

void set_current_context(void* context) { selected_gpu = *static_cast<int*>(context); }

std::vector<int> active_gpus() {
  const Record seen = record();
  return {seen.gpus_used.begin(), seen.gpus_used.end()};
}

cudaError_t launch_finish(const FinishJob& job, cudaStream_t stream) {
  Call()->enqueue(stream, {.run = [job] { run_finish_kernel(job); }});
  return cudaSuccess;
}

}  // namespace stoker

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaGetLastError() { return cudaSuccess; }

const char* cudaGetErrorString(cudaError_t /*error*/) { return "the double refuses"; }

cudaError_t cudaDriverGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }

cudaError_t cudaGetDeviceCount(int* count) { return *count = 2, cudaSuccess; }

cudaError_t cudaGetDevice(int* gpu) { return *gpu = selected_gpu, cudaSuccess; }

cudaError_t cudaSetDevice(int gpu) {
  Call()->record.gpus_used.insert(selected_gpu = gpu);
  return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const Call call;
  *stream =
      reinterpret_cast<cudaStream_t>(&call->streams.emplace_back(Stream{++call->last_stream}));
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) { return cudaSuccess; }

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return Call().unsafe()->stream(stream).queue.empty() ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const Call call;
  const std::pair wait(call->stream(stream).number, moment_of(event)->stream);
  call->record.waits.insert(wait);
  if (call->behaviour.ignored_waits != wait) call->enqueue(stream, {moment_of(event)});
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = reinterpret_cast<cudaEvent_t>(new std::shared_ptr<Moment>);
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete &moment_of(event), cudaSuccess; }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  moment_of(event) = Call()->mark(stream);
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  Call call;
  const bool lies = call.unsafe()->behaviour.events_seem_complete;
  return lies || moment_of(event)->reached ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const Call call;
  const auto at = [](cudaEvent_t event) {
    return moment_of(event)->reached.value_or(Clock::now());
  };
  *milliseconds = std::chrono::duration<float, std::milli>(at(end) - at(start)).count();
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** data, std::size_t size_bytes) { return allocate(data, size_bytes); }

cudaError_t cudaFree(void* data) { return release(data); }

cudaError_t cudaHostAlloc(void** data, std::size_t size_bytes, unsigned /*flags*/) {
  const bool fails = Call()->behaviour.pinning_fails;
  return fails ? cudaErrorMemoryAllocation : allocate(data, size_bytes);
}

cudaError_t cudaFreeHost(void* data) { return release(data); }

cudaError_t cudaHostRegister(void* data, std::size_t size_bytes, unsigned /*flags*/) {
  const bool fails = Call()->behaviour.pinning_fails;
  return fails ? cudaErrorMemoryAllocation : remember(data, size_bytes);
}

cudaError_t cudaHostUnregister(void* data) { return forget(data); }

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t size_bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const Call call;
  if (call->is_known(from)) {
    if (kind == cudaMemcpyHostToDevice && call->behaviour.copy_time.count() > 0)
      call->delay(stream, call->behaviour.copy_time);
    call->enqueue(stream, {.run = [=] { std::memcpy(to, from, size_bytes); }});
    return cudaSuccess;
  }
  // Pageable memory is read before the call returns.
  ++call->record.pageable_copies;
  call->enqueue(stream,
                {.run = [to, staged = std::string(static_cast<const char*>(from), size_bytes)] {
                  staged.copy(static_cast<char*>(to), staged.size());
                }});
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() { return Call().synchronize(), cudaSuccess; }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// For a DLPack consumer in Python, which has a stream of its own. The finishing stream is starved.
#pragma GCC visibility push(default)
extern "C" {

cudaStream_t double_begin() {
  reset({.starved_stream = 3});
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, 0);
  return stream;
}

void double_read(void* to, const void* from, std::size_t size_bytes, cudaStream_t stream) {
  cudaMemcpyAsync(to, from, size_bytes, cudaMemcpyDeviceToHost, stream);
}

void double_drain() { drain(); }

void double_launch(int milliseconds) {
  launch_kernel(nullptr, std::chrono::milliseconds(milliseconds));
}

void double_slow_copies(int milliseconds) {
  reset({.copy_time = std::chrono::milliseconds(milliseconds)});
}
}
#pragma GCC visibility pop
