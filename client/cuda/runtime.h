#pragma once

// Owners for CUDA's objects. Make and use them inside a GpuScope.

#include <cuda_runtime_api.h>

#include <memory>
#include <optional>

#include "client/src/staging/stager.h"

namespace stoker {

/// Throws ServiceError, and clears the error so that no later call is blamed for it.
void check_cuda(cudaError_t result, const char* action);

/// Selects a GPU for this thread, and lets the thread make any call while another captures a graph.
/// Both are undone at the end. A GPU that cannot be selected shows in the calls that follow.
class GpuScope {
 public:
  explicit GpuScope(int gpu);
  GpuScope(const GpuScope&) = delete;
  GpuScope& operator=(const GpuScope&) = delete;
  ~GpuScope();

 private:
  void* context_;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// Has no implicit order with the default stream, so every dependency is an event.
std::shared_ptr<CUstream_st> make_stream(int gpu);
bool is_idle(cudaStream_t stream);

/// An event that has been recorded. One that has not would count as complete.
class Event {
 public:
  /// Marks the work that is now queued on the stream.
  Event(int gpu, cudaStream_t stream, bool timed = false);

  /// Marks the work that is now queued on all streams. Nothing with a driver before 555.
  static std::optional<Event> after_all_work(int gpu);

  void order_before(cudaStream_t stream) const;
  bool is_complete() const;
  /// Both must be timed, and complete.
  double seconds_since(const Event& earlier) const;

 private:
  explicit Event(std::shared_ptr<CUevent_st> event) : event_(std::move(event)) {}

  std::shared_ptr<CUevent_st> event_;
};

/// cudaDeviceSynchronize(), which would otherwise keep a core busy. Throws ServiceError.
void synchronize_asleep();

/// Freeing this memory, or allocate_pinned()'s, waits for the whole GPU.
std::shared_ptr<void> allocate_on_gpu(int gpu, std::size_t size_bytes);
/// Null if the memory cannot be had.
std::shared_ptr<void> allocate_pinned(int gpu, std::size_t size_bytes);
/// Where that fails, the ring stays usable, and the report gets a warning.
void pin_ring(int gpu, MappedRing& ring, Report& report);

}  // namespace stoker
