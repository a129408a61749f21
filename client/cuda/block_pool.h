#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "client/cuda/fence.h"
#include "client/src/connection/forks.h"
#include "stoker/batch.h"
#include "stoker/options.h"

namespace stoker {

/// Recycles GPU or pinned memory, so that the steady state allocates none. A block that was used on
/// a known stream is at once free for work in that stream's order. Any other goes through the
/// fence.
class BlockPool : public std::enable_shared_from_this<BlockPool> {
 public:
  using Allocate = std::function<std::shared_ptr<void>(std::size_t)>;
  using Stream = std::optional<StreamHandle>;

  BlockPool(Allocate allocate, Seconds timeout)
      : allocate_(std::move(allocate)), timeout_(timeout) {}

  /// On the trainer's thread. The block comes back when the result is dropped, on any thread.
  std::shared_ptr<void> take(std::size_t size_bytes, Stream stream);
  /// Says that a block from take() is used on another stream, which has been ordered after the
  /// first.
  static void move_to(const std::shared_ptr<void>& taken, Stream stream);

  const Fence& fence() const { return fence_; }
  /// Blocks are freed from now on, as they come back.
  void close();

 private:
  struct Block {
    std::shared_ptr<void> memory;
    std::size_t size_bytes = 0;
    /// While it is free: none if no work on it can be pending.
    Stream stream;

    bool suits(std::size_t wanted_bytes) const {
      return size_bytes >= wanted_bytes && size_bytes / 2 <= wanted_bytes;
    }
  };
  struct GiveBack;

  std::optional<Block> find_free(std::size_t size_bytes, Stream stream, bool& is_worth_waiting);
  void put(Block block);
  void put_after_fence(Block block);

  Allocate allocate_;
  Seconds timeout_;
  Fence fence_;
  ForkMark mark_;

  std::mutex mutex_;
  /// All guarded by mutex_. The block that came back last is at the back.
  std::list<Block> free_;
  std::list<Block> fenced_;
  bool is_closed_ = false;
};

}  // namespace stoker
