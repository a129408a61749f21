#include "tests/cuda/double.h"

#include "client/cuda/erase_mix_kernel.h"
#include "tests/cuda/machine.h"

namespace stoker::cuda_double {
namespace {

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
