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
#include "client/cuda/erase_mix_kernel.h"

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
  bool is_per_thread = false;
  std::deque<Work> queue;

  bool can_run() const {
    return !queue.empty() && (!queue.front().awaited || queue.front().awaited->reached);
  }
};

std::array gpu_numbers{0, 1};
thread_local int selected_gpu = 0;
thread_local bool has_context = false;
thread_local Stream* per_thread_stream = nullptr;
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

/// The runtime makes a context on the thread's device, at any call but those that only ask for an
/// error, a version or a device's number.
struct RuntimeCall : Call {
  RuntimeCall() {
    has_context = true;
    (*this)->record.gpus_used.insert(selected_gpu);
  }
};

std::shared_ptr<Moment>& moment_of(cudaEvent_t event) {
  return *reinterpret_cast<std::shared_ptr<Moment>*>(event);
}

cudaError_t remember(void* data, std::size_t size_bytes) {
  RuntimeCall().unsafe()->known_memory[static_cast<char*>(data)] =
      static_cast<char*>(data) + size_bytes;
  return cudaSuccess;
}

cudaError_t allocate(void** data, std::size_t size_bytes) {
  *data = std::memset(std::aligned_alloc(256, (size_bytes + 255) / 256 * 256), 0xa5, size_bytes);
  ++Call()->record.allocations;
  return remember(*data, size_bytes);
}

cudaError_t forget(void* data) {
  RuntimeCall call;
  call.await(call.unsafe().synchronization());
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
  if (job.params != nullptr) {
    for (int image = 0; image < job.images; ++image) {
      for (int at = 0; at < job.channels * job.pixels; ++at)
        erase_mix_kernel::store_element<Element>(job, image, at);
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

std::shared_ptr<void> launch_endless_kernel(cudaStream_t stream) {
  const auto over = std::make_shared<Moment>();
  Call()->enqueue(stream, {.awaited = over});
  return {over.get(), [over](void* /*moment*/) {
            const Call call;
            over->reached = Clock::now();
          }};
}
void launch_function(cudaStream_t stream, std::function<void()> function) {
  Call()->enqueue(stream, {.run = std::move(function)});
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

void* current_context() { return has_context ? &gpu_numbers.at(selected_gpu) : nullptr; }
void set_current_context(void* context) {
  has_context = context != nullptr;
  selected_gpu = has_context ? *static_cast<int*>(context) : 0;
}

std::optional<bool> record_all_work(cudaEvent_t event) {
  Call call;
  if (!call->behaviour.has_context_events) return std::nullopt;
  moment_of(event) = call.synchronization();
  return true;
}

std::vector<int> active_gpus() {
  const Record seen = record();
  return {seen.gpus_used.begin(), seen.gpus_used.end()};
}

cudaError_t launch_finish(const FinishJob& job, cudaStream_t stream) {
  RuntimeCall()->enqueue(stream, {.run = [job] { run_finish_kernel(job); }});
  return cudaSuccess;
}

cudaError_t launch_widen(const std::uint8_t* in, std::int64_t* out, std::size_t count,
                         cudaStream_t stream) {
  RuntimeCall()->enqueue(stream, {.run = [=] { std::copy_n(in, count, out); }});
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
  selected_gpu = gpu;
  const RuntimeCall call;
  return cudaSuccess;
}
cudaError_t cudaGetDeviceFlags(unsigned* flags) {
  return *flags = RuntimeCall()->device_flags, cudaSuccess;
}
cudaError_t cudaSetDeviceFlags(unsigned flags) {
  return RuntimeCall()->device_flags = flags, cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  const RuntimeCall call;
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const RuntimeCall call;
  *stream =
      reinterpret_cast<cudaStream_t>(&call->streams.emplace_back(Stream{++call->last_stream}));
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) { return RuntimeCall(), cudaSuccess; }

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return RuntimeCall().unsafe()->stream(stream).queue.empty() ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const RuntimeCall call;
  const std::pair wait(call->stream(stream).number, moment_of(event)->stream);
  call->record.waits.insert(wait);
  if (call->behaviour.ignored_waits != wait) call->enqueue(stream, {moment_of(event)});
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  const RuntimeCall call;
  *event = reinterpret_cast<cudaEvent_t>(new std::shared_ptr<Moment>);
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const RuntimeCall call;
  return delete &moment_of(event), cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  moment_of(event) = RuntimeCall()->mark(stream);
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  RuntimeCall call;
  const bool lies = call.unsafe()->behaviour.events_seem_complete;
  return lies || moment_of(event)->reached ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const RuntimeCall call;
  const auto at = [](cudaEvent_t event) {
    return moment_of(event)->reached.value_or(Clock::now());
  };
  *milliseconds = std::chrono::duration<float, std::milli>(at(end) - at(start)).count();
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** data, std::size_t size_bytes) { return allocate(data, size_bytes); }

cudaError_t cudaFree(void* data) { return release(data); }
cudaError_t cudaMallocAsync(void** data, std::size_t size_bytes, cudaStream_t /*stream*/) {
  return allocate(data, size_bytes);
}
cudaError_t cudaFreeAsync(void* data, cudaStream_t stream) {
  const RuntimeCall call;
  call->known_memory.erase(static_cast<char*>(data));
  call->enqueue(stream, {.run = [data] { std::free(data); }});
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** data, std::size_t size_bytes, unsigned /*flags*/) {
  const bool fails = RuntimeCall()->behaviour.pinning_fails;
  return fails ? cudaErrorMemoryAllocation : allocate(data, size_bytes);
}

cudaError_t cudaFreeHost(void* data) { return release(data); }

cudaError_t cudaHostRegister(void* data, std::size_t size_bytes, unsigned /*flags*/) {
  const bool fails = RuntimeCall()->behaviour.pinning_fails;
  return fails ? cudaErrorMemoryAllocation : remember(data, size_bytes);
}

cudaError_t cudaHostUnregister(void* data) {
  ++RuntimeCall()->record.unregistrations;
  return forget(data);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t size_bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  RuntimeCall call;
  if (kind == cudaMemcpyHostToDevice) call->record.bytes_to_gpu += size_bytes;
  if (call->is_known(from)) {
    if (kind == cudaMemcpyHostToDevice && call->behaviour.copy_time.count() > 0)
      call->delay(stream, call->behaviour.copy_time);
    call->enqueue(stream, {.run = [=] { std::memcpy(to, from, size_bytes); }});
    return cudaSuccess;
  }
  // Pageable memory is read before the call returns, which may wait for the stream first.
  call.await(call->mark(stream));
  ++call->record.pageable_copies;
  call->enqueue(stream,
                {.run = [to, staged = std::string(static_cast<const char*>(from), size_bytes)] {
                  staged.copy(static_cast<char*>(to), staged.size());
                }});
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  RuntimeCall call;
  if ((call->device_flags & cudaDeviceScheduleMask) != cudaDeviceScheduleBlockingSync) {
    ++call->record.spinning_synchronizations;
  }
  call.await(call.synchronization());
  return cudaSuccess;
}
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
