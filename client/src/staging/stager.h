#pragma once

#include <algorithm>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "client/src/staging/lease.h"
#include "client/src/staging/report.h"
#include "common/ring_layout.h"
#include "stoker/batch.h"
#include "stoker/options.h"

namespace stoker {

/// A batch that the daemon has announced.
struct Delivery {
  proto::Ready ready;
  std::vector<ArrayLayout> arrays;
  std::shared_ptr<Lease> lease;
  /// The stager's own record of it. Dropping the delivery withdraws the batch from the stager.
  std::shared_ptr<void> transfer;
};

/// Where a GPU batch will be used.
struct Consumer {
  /// None if it is not known, as with DLPack.
  std::optional<StreamHandle> stream;
  /// A framework's allocator, whose memory is free for use in the stream's order. It is called, and
  /// its results are dropped, only on the trainer's thread. Empty for Stoker's own.
  std::function<std::shared_ptr<void>(const ArrayLayout&)> allocate;
};

struct StagedBatch {
  Batch batch;
  /// On a GPU, makes a stream wait for this batch and no other.
  std::function<void(StreamHandle)> order_before;
};

/// Takes one connection's batches from the ring to the trainer.
class Stager {
 public:
  struct Setup {
    proto::Finish finish;
    int slots = 0;
    Seconds timeout{};
    std::shared_ptr<Report> report;

    /// For each wait of a loader that closes now.
    std::chrono::steady_clock::time_point closing_deadline() const {
      return std::chrono::steady_clock::now() +
             std::chrono::ceil<std::chrono::milliseconds>(std::min(timeout, Seconds(30)));
    }
    void warn_of_hung_gpu() const {
      report->warn_later(
          "the GPU did not finish its queued work in time, so a closed loader's memory is not "
          "freed; look for a hung kernel or collective");
    }
  };

  virtual ~Stager() = default;

  // On the stream's thread.
  virtual void admit(MappedRing& /*ring*/) {}
  virtual void receive(Delivery& /*delivery*/) {}
  /// Does what has become possible, and tells whether to call again soon.
  virtual bool pump() { return false; }
  /// The thread has ended, so nothing that waits for it may go on waiting.
  virtual void abandon(const std::exception_ptr& /*cause*/) {}

  // On the trainer's thread.
  /// Called at the start of each next(), and while it waits.
  virtual void recycle() {}
  /// While a batch is awaited: whether the GPU is known to have the trainer's earlier work still.
  virtual bool is_gpu_busy(const Consumer& /*consumer*/) const { return false; }
  /// Gives the arrays alone. `next_rows` is the size of the batch that should follow, or
  /// none if that should be like this one.
  virtual StagedBatch hand_over(Delivery& delivery, const Consumer& consumer,
                                std::optional<int> next_rows) = 0;
};

// CMake picks these from client/cuda, or their stand-ins for a build without it.

/// Empty if a GPU can be used, and otherwise why not.
std::string why_no_gpu();
int gpu_count();
int current_gpu();
std::shared_ptr<Stager> make_device_stager(const Stager::Setup& setup, int device);
std::shared_ptr<Stager> make_pinned_stager(const Stager::Setup& setup);

}  // namespace stoker
