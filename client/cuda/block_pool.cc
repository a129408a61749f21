#include "client/cuda/block_pool.h"

#include <cuda_runtime_api.h>

#include <algorithm>

#include "client/src/connection/host_program.h"
#include "common/fail.h"

namespace stoker {
namespace {

constexpr std::size_t kMaxFreeBlocks = 16;
/// With this many behind the fence, the trainer is far ahead of its GPU, and may as well wait.
constexpr std::ptrdiff_t kMaxFencedBlocks = 6;

/// cudaStreamPerThread counts as unknown, since it names another stream on each thread.
BlockPool::Stream known(BlockPool::Stream stream) {
  return stream == cudaStreamPerThread ? std::nullopt : stream;
}

}  // namespace

struct BlockPool::GiveBack {
  std::shared_ptr<BlockPool> pool;
  Block block;

  void operator()(void* /*data*/) {
    const std::shared_ptr<BlockPool> owner = std::move(pool);
    if (owner->mark_.is_inherited()) return;
    block.stream ? owner->put(std::move(block)) : owner->put_after_fence(std::move(block));
  }
};

std::shared_ptr<void> BlockPool::take(std::size_t size_bytes, Stream stream) {
  std::optional<Block> block;
  const bool in_time = poll_for(timeout_, [&] {
    bool is_worth_waiting = false;
    block = find_free(size_bytes, known(stream), is_worth_waiting);
    if (is_worth_waiting) Fence::begin();
    return !is_worth_waiting;
  });
  if (!in_time) {
    fail<ServiceError>(
        "the GPU did not finish its queued work within {} s; look for a hung kernel "
        "or collective, or raise timeout",
        timeout_.count());
  }
  if (!block) block = Block{allocate_(size_bytes), size_bytes};
  block->stream = known(stream);
  void* data = block->memory.get();
  return {data, GiveBack{shared_from_this(), std::move(*block)}};
}

void BlockPool::move_to(const std::shared_ptr<void>& taken, Stream stream) {
  if (auto* give_back = std::get_deleter<GiveBack>(taken)) give_back->block.stream = known(stream);
}

void BlockPool::close() {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  auto blocks = std::make_shared<std::list<Block>>(std::exchange(free_, {}));
  lock.unlock();
  if (!blocks->empty()) fence_.defer(std::move(blocks));
  fence_.close();
}

std::optional<BlockPool::Block> BlockPool::find_free(std::size_t size_bytes, Stream stream,
                                                     bool& is_worth_waiting) {
  const auto suits = [&](const Block& block) { return block.suits(size_bytes); };
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(free_, [&](const Block& block) {
    return suits(block) && (!block.stream || block.stream == stream);
  });
  if (found == free_.end()) {
    is_worth_waiting = std::ranges::count_if(fenced_, suits) >= kMaxFencedBlocks;
    return std::nullopt;
  }
  Block block = std::move(*found);
  free_.erase(found);
  return block;
}

void BlockPool::put(Block block) {
  std::unique_lock lock(mutex_);
  free_.push_back(std::move(block));
  if (!is_closed_ && free_.size() <= kMaxFreeBlocks) return;
  Block surplus = std::move(free_.front());
  free_.pop_front();
  lock.unlock();
  fence_.defer(std::move(surplus.memory));
}

void BlockPool::put_after_fence(Block block) {
  std::unique_lock lock(mutex_);
  const auto fenced = fenced_.insert(fenced_.end(), std::move(block));
  lock.unlock();
  fence_.defer({nullptr, [self = shared_from_this(), fenced](void* /*nothing*/) {
                  std::unique_lock inner(self->mutex_);
                  Block clean = std::move(*fenced);
                  self->fenced_.erase(fenced);
                  const bool is_kept = !self->is_closed_ && self->free_.size() < kMaxFreeBlocks;
                  if (is_kept) self->free_.push_back(std::move(clean));
                  inner.unlock();
                }});
}

}  // namespace stoker
