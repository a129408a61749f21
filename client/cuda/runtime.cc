#include "client/cuda/runtime.h"

#include <atomic>

#include "client/cuda/driver.h"
#include "client/cuda/fence.h"
#include "common/fail.h"

namespace stoker {
namespace {

/// A forked child may not call CUDA, so it leaves the object be.
template <class Object, class Destroy>
std::shared_ptr<Object> own(int gpu, Object* object, Destroy destroy) {
  return {object, [gpu, destroy, mark = ForkMark()](Object* owned) {
            if (mark.is_inherited()) return;
            const GpuScope scope(gpu);
            if (destroy(owned) != cudaSuccess) cudaGetLastError();
          }};
}

std::shared_ptr<CUevent_st> make_event(int gpu, bool timed) {
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreateWithFlags(&event, timed ? cudaEventDefault : cudaEventDisableTiming),
             "create a CUDA event");
  return own(gpu, event, cudaEventDestroy);
}

bool is_done(cudaError_t result) {
  if (result == cudaErrorNotReady) {
    cudaGetLastError();
    return false;
  }
  check_cuda(result, "finish the work queued on the GPU");
  return true;
}

}  // namespace

void check_cuda(cudaError_t result, const char* action) {
  if (result == cudaSuccess) return;
  cudaGetLastError();
  fail<ServiceError>("cannot {}: {}", action, cudaGetErrorString(result));
}

std::string why_no_gpu() {
  // Set at the first use of CUDA that succeeds.
  static std::atomic<const ForkMark*> first_use = nullptr;
  if (const ForkMark* mark = first_use; mark != nullptr && mark->is_inherited()) {
    return "this process was forked after CUDA had started; start it with 'spawn' instead";
  }
  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  if (result == cudaSuccess && count > 0) {
    static const ForkMark mark;
    first_use = &mark;
    return "";
  }
  cudaGetLastError();
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return "no GPU can be used, since this machine has no NVIDIA driver";
  return fmt::format(
      "no GPU can be used ({}; the driver is for CUDA {}, and Stoker was built with {})",
      cudaGetErrorString(result), driver / 1000, CUDART_VERSION / 1000);
}

int gpu_count() {
  int count = 0;
  check_cuda(cudaGetDeviceCount(&count), "count the GPUs");
  return count;
}

int current_gpu() {
  int gpu = 0;
  check_cuda(cudaGetDevice(&gpu), "find the current GPU");
  return gpu;
}

GpuScope::GpuScope(int gpu) : context_(current_context()) {
  // First, since any other call would create a context on GPU 0 for a new thread.
  cudaSetDevice(gpu);
  cudaThreadExchangeStreamCaptureMode(&mode_);
}

GpuScope::~GpuScope() {
  cudaThreadExchangeStreamCaptureMode(&mode_);
  // cudaSetDevice() would create a context on GPU 0 for a thread that had none.
  set_current_context(context_);
}

std::shared_ptr<CUstream_st> make_stream(int gpu) {
  // A GPU that is taken or lost must not leave the stream on another.
  check_cuda(cudaSetDevice(gpu), "select the GPU");
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a CUDA stream");
  return own(gpu, stream, cudaStreamDestroy);
}

bool is_idle(cudaStream_t stream) { return is_done(cudaStreamQuery(stream)); }

Event::Event(int gpu, cudaStream_t stream, bool timed) : event_(make_event(gpu, timed)) {
  check_cuda(cudaEventRecord(event_.get(), stream),
             "record an event on a stream of the loader's GPU");
}

std::optional<Event> Event::after_all_work(int gpu) {
  auto event = make_event(gpu, false);
  const auto is_recorded = record_all_work(event.get());
  if (!is_recorded) return std::nullopt;
  if (!*is_recorded) fail<ServiceError>("cannot record the work queued on GPU {}", gpu);
  return Event(std::move(event));
}

void Event::order_before(cudaStream_t stream) const {
  check_cuda(cudaStreamWaitEvent(stream, event_.get(), 0), "make a stream wait");
}

bool Event::is_complete() const { return is_done(cudaEventQuery(event_.get())); }

double Event::seconds_since(const Event& earlier) const {
  float milliseconds = 0;
  check_cuda(cudaEventElapsedTime(&milliseconds, earlier.event_.get(), event_.get()),
             "time a copy");
  return milliseconds / 1e3;
}

void synchronize_asleep() {
  unsigned flags = 0;
  check_cuda(cudaGetDeviceFlags(&flags), "read the GPU's flags");
  // The flag holds for the trainer's own waits too, so it stays no longer than needed.
  cudaSetDeviceFlags((flags & ~cudaDeviceScheduleMask) | cudaDeviceScheduleBlockingSync);
  const cudaError_t result = cudaDeviceSynchronize();
  cudaSetDeviceFlags(flags);
  cudaGetLastError();
  check_cuda(result, "finish the work queued on the GPU");
}

std::shared_ptr<void> allocate_on_gpu(int gpu, std::size_t size_bytes) {
  void* data = nullptr;
  check_cuda(cudaMalloc(&data, round_up(size_bytes, kArrayAlignment)),
             fmt::format("allocate {} bytes on GPU {}", size_bytes, gpu).c_str());
  return own(gpu, data, cudaFree);
}

std::shared_ptr<void> allocate_pinned(int gpu, std::size_t size_bytes) {
  void* data = nullptr;
  if (cudaHostAlloc(&data, size_bytes, cudaHostAllocPortable) == cudaSuccess) {
    return own(gpu, data, cudaFreeHost);
  }
  cudaGetLastError();
  return nullptr;
}

void pin_ring(int gpu, MappedRing& ring, Report& report) {
  const GpuScope scope(gpu);
  void* data = ring.mapping->data();
  const cudaError_t result =
      cudaHostRegister(data, ring.mapping->size_bytes(), cudaHostRegisterPortable);
  report.update([&](Stats& stats) { stats.pinned = result == cudaSuccess; });
  if (result == cudaSuccess) {
    const auto unregister = [mapping = ring.mapping](void* at) { return cudaHostUnregister(at); };
    ring.pin = {data, [registration = own(gpu, data, unregister)](void* /*data*/) mutable {
                  Fence::dispose(std::move(registration));
                }};
    return;
  }
  cudaGetLastError();
  report.warn_later(fmt::format("cannot pin the ring ({}), so copies to the GPU will be slower",
                                cudaGetErrorString(result)));
}

}  // namespace stoker
