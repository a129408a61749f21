// The calls that Stoker makes to CUDA, answered by the double's machine.
#include <algorithm>
#include <array>
#include <cstring>

#include "client/cuda/driver.h"
#include "tests/cuda/machine.h"

namespace stoker::cuda_double {
namespace {

std::array gpu_numbers{0, 1};
thread_local int selected_gpu = 0;
thread_local bool has_context = false;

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

}  // namespace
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
