#include <algorithm>

#include "client/cuda/block_pool.h"
#include "client/cuda/driver.h"
#include "client/cuda/runtime.h"
#include "client/src/staging/host_stager.h"

namespace stoker {
namespace {

/// Pinning needs a context, and any GPU's will do. One that exists costs nothing.
int gpu_for_pinning() {
  const int current = current_gpu();
  const std::vector<int> active = active_gpus();
  return active.empty() || std::ranges::count(active, current) > 0 ? current : active.front();
}

/// Host batches in pinned memory. The user may queue a copy from one on any stream and drop it at
/// once, so nothing is written again before it has passed the fence.
class PinnedStager final : public HostStager {
 public:
  explicit PinnedStager(Setup given)
      : HostStager(std::move(given)),
        pool_(std::make_shared<BlockPool>(
            [this](std::size_t size_bytes) { return allocate_block(size_bytes); },
            setup().timeout)) {}
  ~PinnedStager() override { pool_->close(); }

  void admit(MappedRing& ring) override { pin_ring(gpu_, ring, *setup().report); }
  void recycle() override { Fence::begin(); }
  bool is_gpu_busy(const Consumer& /*consumer*/) const override { return Fence::is_under_way(); }

 private:
  std::shared_ptr<void> allocate(std::size_t size_bytes) override {
    return pool_->take(size_bytes, std::nullopt);
  }

  std::shared_ptr<void> lend(std::shared_ptr<Lease> lease) override {
    void* data = lease->data();
    return {data, [lease = std::move(lease), pool = pool_](void* /*data*/) mutable {
              std::exchange(pool, nullptr)->fence().defer(std::move(lease));
            }};
  }

  std::shared_ptr<void> allocate_block(std::size_t size_bytes) {
    const GpuScope scope(gpu_);
    if (auto pinned = allocate_pinned(gpu_, size_bytes)) return pinned;
    setup().report->warn_later("cannot allocate pinned memory, so some arrays will not be pinned");
    return HostStager::allocate(size_bytes);
  }

  int gpu_ = gpu_for_pinning();
  std::shared_ptr<BlockPool> pool_;
};

}  // namespace

std::shared_ptr<Stager> make_pinned_stager(const Stager::Setup& setup) {
  return {new PinnedStager(setup), [setup](PinnedStager* stager) {
            delete stager;
            if (!Fence::finish(setup.closing_deadline())) setup.warn_of_hung_gpu();
          }};
}

}  // namespace stoker
