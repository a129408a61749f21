#include <algorithm>

#include "client/cuda/erase_mix_kernel.h"

namespace stoker {
namespace {

using namespace finish_kernel;

template <class Element>
__global__ void __launch_bounds__(kThreads) finish(const FinishJob job) {
  __shared__ Shared<Element> shared;
  const int thread = static_cast<int>(threadIdx.x);
  fill_table(job, shared, thread);
  for (unsigned index = blockIdx.x; index < tile_count(job); index += gridDim.x) {
    const Tile tile = tile_at(job, index);
    load_tile(job, tile, shared, thread);
    __syncthreads();
    store_tile(job, tile, shared, thread);
    __syncthreads();
  }
}

// Indexing the job's arrays would otherwise have each thread copy it to its stack.
template <class Element>
__global__ void __launch_bounds__(kThreads) erase_and_mix(const __grid_constant__ FinishJob job) {
  const int at = static_cast<int>(blockIdx.x * kThreads + threadIdx.x);
  if (at >= job.channels * job.pixels) return;
  for (int image = static_cast<int>(blockIdx.y); image < job.images;
       image += static_cast<int>(gridDim.y)) {
    erase_mix_kernel::store_element<Element>(job, image, at);
  }
}

__global__ void __launch_bounds__(kThreads)
    widen(const std::uint8_t* in, std::int64_t* out, std::size_t count) {
  for (std::size_t at = blockIdx.x * kThreads + threadIdx.x; at < count;
       at += gridDim.x * kThreads) {
    out[at] = in[at];
  }
}

constexpr unsigned kMaxBlocks = 65535;

template <class Element>
void launch(const FinishJob& job, cudaStream_t stream) {
  if (job.params == nullptr) {
    finish<Element><<<std::min(tile_count(job), kMaxBlocks), kThreads, 0, stream>>>(job);
    return;
  }
  const dim3 blocks((job.channels * job.pixels - 1) / kThreads + 1,
                    std::min<unsigned>(job.images, kMaxBlocks));
  erase_and_mix<Element><<<blocks, kThreads, 0, stream>>>(job);
}

}  // namespace

cudaError_t launch_finish(const FinishJob& job, cudaStream_t stream) {
  const std::size_t bytes = element_bytes(job.finishing.dtype);
  if (bytes == 4) launch<std::uint32_t>(job, stream);
  if (bytes == 2) launch<std::uint16_t>(job, stream);
  if (bytes == 1) launch<std::uint8_t>(job, stream);
  return cudaGetLastError();
}

cudaError_t launch_widen(const std::uint8_t* in, std::int64_t* out, std::size_t count,
                         cudaStream_t stream) {
  const auto blocks =
      static_cast<unsigned>(std::min<std::size_t>(count / kThreads + 1, kMaxBlocks));
  widen<<<blocks, kThreads, 0, stream>>>(in, out, count);
  return cudaGetLastError();
}

}  // namespace stoker
