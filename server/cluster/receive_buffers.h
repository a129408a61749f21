#pragma once

#include <sys/mman.h>

#include <chrono>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "server/image/buffer.h"

namespace stoker::cluster {

/// Memory for arriving files. Fresh pages would cost more than the transfer, so it comes in slabs
/// that are used again. One thread takes it, and any may let it go.
class ReceiveBuffers {
 public:
  /// With a Buffer's slack.
  std::shared_ptr<std::uint8_t> take(std::size_t size_bytes) {
    const std::size_t needed_bytes = size_bytes + kSlackBytes;
    last_use_ = std::chrono::steady_clock::now();
    if (needed_bytes > sizeof(Slab) / 4) {
      return {new std::uint8_t[needed_bytes], std::default_delete<std::uint8_t[]>()};
    }
    if (!open_ || used_bytes_ + needed_bytes > sizeof(Slab)) open_slab();
    constexpr std::size_t kLineBytes = 64;
    const std::size_t end = (used_bytes_ + size_bytes + kLineBytes - 1) / kLineBytes * kLineBytes;
    return {open_, open_->bytes + std::exchange(used_bytes_, end)};
  }

  /// Frees what has not been needed for a while.
  void tidy() {
    if (!open_ || std::chrono::steady_clock::now() - last_use_ < std::chrono::seconds(2)) return;
    open_.reset();
    spare_ = std::make_shared<Spare>();
  }

 private:
  static constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;
  struct alignas(kHugePageBytes) Slab {
    std::uint8_t bytes[kHugePageBytes];
  };
  struct Spare {
    std::mutex mutex;
    std::vector<std::unique_ptr<Slab>> slabs;
  };

  void open_slab() {
    std::unique_ptr<Slab> slab;
    if (const std::lock_guard lock(spare_->mutex); !spare_->slabs.empty()) {
      slab = std::move(spare_->slabs.back());
      spare_->slabs.pop_back();
    }
    if (!slab) {
      slab = std::make_unique_for_overwrite<Slab>();
      madvise(slab.get(), sizeof(Slab), MADV_HUGEPAGE);
    }
    open_.reset(slab.release(), [weak = std::weak_ptr(spare_)](Slab* used) {
      std::unique_ptr<Slab> owned(used);
      const auto spare = weak.lock();
      if (!spare) return;
      const std::lock_guard lock(spare->mutex);
      spare->slabs.push_back(std::move(owned));
    });
    used_bytes_ = 0;
  }

  std::shared_ptr<Spare> spare_ = std::make_shared<Spare>();
  std::shared_ptr<Slab> open_;
  std::size_t used_bytes_ = 0;
  std::chrono::steady_clock::time_point last_use_;
};

}  // namespace stoker::cluster
