#pragma once

// In stoker::nccl, a library of its own, so that stoker::client never brings NCCL into a process.

#include <nccl.h>

#include <optional>
#include <string>

#include "stoker/batch.h"
#include "stoker/export.h"
#include "stoker/options.h"

namespace stoker::nccl {

struct CommunicatorOptions {
  /// Default: the launcher's.
  std::optional<int> rank = std::nullopt;
  std::optional<int> world_size = std::nullopt;
  /// Joins only this many consecutive ranks, as the loader's `replicas` groups them.
  std::optional<int> replicas = std::nullopt;
  /// Default: the process's rank on its host, modulo the GPUs that it sees.
  std::optional<int> device = std::nullopt;
  std::optional<std::string> service = std::nullopt;
  /// For each wait.
  Seconds timeout{300};
};

/// An NCCL communicator that never blocks for ever. Any error or missed deadline aborts it and
/// throws ServiceError. For the training thread alone: collectives need one order on all ranks.
class STOKER_EXPORT Communicator {
 public:
  /// A collective. Selects the GPU for this thread; the daemons relay NCCL's id.
  explicit Communicator(const CommunicatorOptions& options = {});
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  /// It is non-blocking, so NCCL may queue a call from a thread of its own: never pass
  /// cudaStreamPerThread along with it, but cudaStreamLegacy or a stream that you have created.
  ncclComm_t get() const;
  /// Within the communicator.
  int rank() const { return rank_; }
  int size() const { return size_; }
  int device() const { return device_; }

  /// Takes the result of each NCCL call on get(), and returns once that call is on its stream.
  void check(ncclResult_t result);
  /// In place of cudaStreamSynchronize(), which would hang with a dead peer.
  void synchronize(cudaStream_t stream);

  /// A collective that gives each rank the batch of rank 0, or nothing at its epoch's end. That
  /// batch must be on the GPU and ready on `given`, and so is the result; the other ranks pass
  /// nothing. The batch's shape travels first, so this waits for what is queued on the stream.
  std::optional<Batch> broadcast(std::optional<Batch> batch, cudaStream_t given);

 private:
  template <class Condition>
  void await(const Condition& is_over);
  void check_cuda(cudaError_t result);
  [[noreturn]] void abort(const std::string& cause);
  std::shared_ptr<void> allocate(std::size_t size_bytes, cudaStream_t stream);
  void broadcast_host(void* data, std::size_t size_bytes, cudaStream_t stream);

  ncclComm_t comm_ = nullptr;
  int rank_ = 0;
  int size_ = 1;
  int device_ = 0;
  Seconds timeout_;
};

}  // namespace stoker::nccl
