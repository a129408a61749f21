#pragma once

// Stands in for the CUDA runtime and two GPUs. It keeps only the orders that CUDA promises: a
// thread runs the streams' work in a random interleaving, and one stream only when all else has
// gone quiet.

#include <cuda_runtime_api.h>

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "client/cuda/finish_kernel.h"

namespace stoker::cuda_double {

/// Streams are numbered as they are created, from 1 on. 0 is the default stream.
struct Behaviour {
  unsigned seed = 0;
  int starved_stream = 0;
  bool pinning_fails = false;
  /// As from driver 555 on, an event can stand for all the work of a context.
  bool has_context_events = true;
  /// What a copy from pinned memory to the GPU takes.
  std::chrono::milliseconds copy_time{};

  // These break CUDA's promises, which is as if Stoker had not asked for them.
  /// Waits of the first stream for events of the second.
  std::optional<std::pair<int, int>> ignored_waits;
  bool events_seem_complete = false;
  bool synchronizing_does_nothing = false;
};

struct Record {
  int allocations = 0;
  int synchronizations = 0;
  /// Of those, by the thread that called reset().
  int trainer_synchronizations = 0;
  /// Those that would have kept a core busy while they waited.
  int spinning_synchronizations = 0;
  int unregistrations = 0;
  std::size_t bytes_to_gpu = 0;
  int pageable_copies = 0;
  /// Calls that would have broken a graph capture.
  int capture_violations = 0;
  /// Pairs of a stream that waited and the stream of the event.
  std::set<std::pair<int, int>> waits;
  /// Those that have a context.
  std::set<int> gpus_used;
};

void reset(const Behaviour& behaviour);
Record record();
/// Waits for all queued work, and leaves no mark in the record.
void drain();
/// One that only takes time.
void launch_kernel(cudaStream_t stream, std::chrono::milliseconds time);
/// One that runs until the result is dropped.
std::shared_ptr<void> launch_endless_kernel(cudaStream_t stream);
void launch_function(cudaStream_t stream, std::function<void()> function);
void set_capturing(bool is_capturing);

/// The kernel's phases, thread after thread.
void run_finish_kernel(const FinishJob& job);

}  // namespace stoker::cuda_double
