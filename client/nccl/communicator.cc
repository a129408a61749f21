#include <cuda_runtime_api.h>

#include <cstring>
#include <exception>
#include <thread>
#include <utility>

#include "client/nccl/batch_outline.h"
#include "stoker/detail/rendezvous.h"
#include "stoker/nccl.h"

namespace stoker::nccl {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

int visible_gpus() {
  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  if (result == cudaSuccess && count > 0) return count;
  throw ConfigError(std::string("NCCL needs a GPU, and none can be used: ") +
                    cudaGetErrorString(result));
}

}  // namespace

Communicator::Communicator(const CommunicatorOptions& options) : timeout_(options.timeout) {
  const detail::RankInfo self = detail::find_rank(options.rank, options.world_size);
  size_ = options.replicas.value_or(self.world_size);
  if (size_ < 1) throw ConfigError("replicas must be at least 1");
  rank_ = self.rank % size_;
  device_ = options.device.value_or(self.local_rank % visible_gpus());
  check_cuda(cudaSetDevice(device_));

  // An id serves one initialisation, through a listener in the process that made it.
  ncclUniqueId id{};
  if (rank_ == 0) check(ncclGetUniqueId(&id));
  detail::share_from_first("nccl", {id.internal, sizeof id}, self, size_, options.service, timeout_)
      .copy(id.internal, sizeof id);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  check(ncclCommInitRankConfig(&comm_, size_, id, rank_, &config));
}

Communicator::~Communicator() {
  if (comm_ == nullptr) return;
  // The other ranks will not meet one that is failing in an orderly end.
  if (std::uncaught_exceptions() > 0) {
    ncclCommAbort(comm_);
    return;
  }
  try {
    check(ncclCommFinalize(comm_));
    ncclCommDestroy(comm_);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "stoker: %s\n", error.what());
  }
}

ncclComm_t Communicator::get() const {
  if (comm_ == nullptr) throw ServiceError("the NCCL communicator was aborted by an earlier error");
  return comm_;
}

template <class Condition>
void Communicator::await(const Condition& is_over) {
  for (const auto began = Clock::now();;) {
    ncclResult_t state = ncclSuccess;
    if (const ncclResult_t asked = ncclCommGetAsyncError(get(), &state); asked != ncclSuccess) {
      state = asked;
    }
    if (state != ncclSuccess && state != ncclInProgress) check(state);
    if (state == ncclSuccess && is_over()) return;
    const auto waited = Clock::now() - began;
    if (waited > timeout_) {
      abort("no progress within " + std::to_string(timeout_.count()) +
            " s; look for a rank that has died or skipped a collective, or raise timeout");
    }
    waited < 1ms ? std::this_thread::yield() : std::this_thread::sleep_for(100us);
  }
}

void Communicator::check(ncclResult_t result) {
  if (result == ncclInProgress) {
    await([] { return true; });
  } else if (result != ncclSuccess) {
    abort(std::string(ncclGetErrorString(result)) + ": " + ncclGetLastError(comm_));
  }
}

void Communicator::synchronize(cudaStream_t stream) {
  await([&] {
    const cudaError_t result = cudaStreamQuery(stream);
    if (result != cudaErrorNotReady) check_cuda(result);
    return result == cudaSuccess;
  });
}

std::optional<Batch> Communicator::broadcast(std::optional<Batch> batch, cudaStream_t given) {
  if (batch && (rank_ != 0 || batch->device != device_)) {
    abort("only rank 0 passes a batch to broadcast(), and it must be on the communicator's GPU");
  }
  // To NCCL's own thread, and to one that drops the batch, that handle would name another stream.
  // The legacy stream is the same for all, and in order with each thread's own.
  if (given == cudaStreamPerThread) synchronize(given);
  cudaStream_t stream = given == cudaStreamPerThread ? cudaStreamLegacy : given;
  std::vector<std::int64_t> outline = outline_of(batch);
  std::size_t length = outline.size();
  broadcast_host(&length, sizeof length, stream);
  outline.resize(length);
  if (length > 0) broadcast_host(outline.data(), length * sizeof outline[0], stream);
  if (rank_ != 0) batch = from_outline(outline);
  if (!batch) return batch;

  batch->device = device_;
  batch->stream = given;
  for (Array& array : batch->arrays) {
    if (rank_ != 0) array.data = allocate(array.size_bytes(), stream);
    check(ncclBcast(array.data.get(), array.size_bytes(), ncclUint8, 0, get(), stream));
  }
  return batch;
}

void Communicator::broadcast_host(void* data, std::size_t size_bytes, cudaStream_t stream) {
  const std::shared_ptr<void> staged = allocate(size_bytes, stream);
  // A copy to or from pageable memory may wait for the stream, and has no deadline.
  if (rank_ == 0) {
    synchronize(stream);
    check_cuda(cudaMemcpyAsync(staged.get(), data, size_bytes, cudaMemcpyHostToDevice, stream));
  }
  check(ncclBcast(staged.get(), size_bytes, ncclUint8, 0, get(), stream));
  if (rank_ != 0) {
    synchronize(stream);
    check_cuda(cudaMemcpyAsync(data, staged.get(), size_bytes, cudaMemcpyDeviceToHost, stream));
    synchronize(stream);
  }
}

std::shared_ptr<void> Communicator::allocate(std::size_t size_bytes, cudaStream_t stream) {
  void* data = nullptr;
  check_cuda(cudaMallocAsync(&data, size_bytes, stream));
  return {data, [stream](void* owned) { cudaFreeAsync(owned, stream); }};
}

void Communicator::check_cuda(cudaError_t result) {
  if (result == cudaSuccess) return;
  cudaGetLastError();
  abort(cudaGetErrorString(result));
}

void Communicator::abort(const std::string& cause) {
  if (comm_ != nullptr) ncclCommAbort(std::exchange(comm_, nullptr));
  throw ServiceError("NCCL rank " + std::to_string(rank_) + " of " + std::to_string(size_) +
                     " was aborted: " + cause);
}

}  // namespace stoker::nccl
