#include "server/cache/arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "common/ring_layout.h"
#include "server/image/buffer.h"

namespace stoker::cache {
namespace {

constexpr std::size_t kPageBytes = 4096;
constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;
constexpr std::size_t kSmallestChunkBytes = std::size_t{64} << 10;
constexpr std::size_t kLargestChunkBytes = std::size_t{32} << 20;
/// Larger items get a chunk each, or they would leave much of a shared one unused.
constexpr std::size_t kLargestSharedBytes = kLargestChunkBytes / 8;
/// A chunk's memory starts with the address of its Chunk, which spares each item a pointer.
constexpr std::size_t kFirstItemOffset = sizeof(void*);

std::size_t footprint_bytes(std::size_t item_bytes) {
#ifdef __has_feature
#if __has_feature(thread_sanitizer)
  // Kernels load, and ignore, bytes past an item's end. In the next item that would count as a
  // race.
  item_bytes += kSlackBytes;
#endif
#endif
  return round_up(sizeof(Item) + item_bytes, alignof(Item));
}

}  // namespace

struct Arena::Chunk : std::enable_shared_from_this<Chunk> {
  Chunk(Arena& arena, void* mapped, std::size_t size_bytes)
      : arena(arena), memory(static_cast<std::uint8_t*>(mapped)), size_bytes(size_bytes) {
    madvise(mapped, size_bytes, MADV_HUGEPAGE);
    new (mapped) Chunk*(this);
  }
  Chunk(const Chunk&) = delete;
  Chunk& operator=(const Chunk&) = delete;
  ~Chunk() { munmap(memory, size_bytes); }

  Arena& arena;
  std::uint8_t* memory;
  std::size_t size_bytes;
  std::size_t used_bytes = kFirstItemOffset;
  std::size_t claimed_bytes = 0;
  std::size_t wasted_bytes = 0;
};

Arena::Chunk& Arena::chunk_of(const Item& item) {
  return **reinterpret_cast<Chunk* const*>(reinterpret_cast<const char*>(&item) -
                                           item.offset_bytes);
}

Arena& Arena::of(const Item& item) { return chunk_of(item).arena; }

std::shared_ptr<Item> Arena::hold(Item& item) { return {chunk_of(item).shared_from_this(), &item}; }

std::size_t Arena::least_growth_bytes(std::size_t item_bytes) const {
  const std::size_t needed_bytes = footprint_bytes(item_bytes) + kSlackBytes;
  const bool fits =
      open_chunk_ != nullptr && open_chunk_->used_bytes + needed_bytes <= open_chunk_->size_bytes;
  return fits ? 0 : round_up(kFirstItemOffset + needed_bytes, kPageBytes);
}

std::size_t Arena::best_growth_bytes(std::size_t item_bytes) const {
  const std::size_t least_bytes = least_growth_bytes(item_bytes);
  if (least_bytes == 0 || item_bytes > kLargestSharedBytes) return least_bytes;
  const std::size_t chunk_bytes =
      std::clamp(size_bytes_ / 8, kSmallestChunkBytes, kLargestChunkBytes);
  // The kernel aligns a mapping for huge pages only if it is a whole number of them.
  const std::size_t step = chunk_bytes > kHugePageBytes ? kHugePageBytes : kPageBytes;
  return std::max(least_bytes, round_up(chunk_bytes, step));
}

Item* Arena::add(const Item& header, std::size_t growth_bytes) {
  Chunk* chunk = open_chunk_;
  if (growth_bytes > 0) {
    const std::size_t chunk_bytes = growth_bytes / kPageBytes * kPageBytes;
    void* mapped =
        mmap(nullptr, chunk_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return nullptr;
    chunk = chunks_.emplace_back(std::make_shared<Chunk>(*this, mapped, chunk_bytes)).get();
    size_bytes_ += chunk_bytes;
    if (header.size_bytes <= kLargestSharedBytes) open_chunk_ = chunk;
  }
  auto* item = new (chunk->memory + chunk->used_bytes) Item(header);
  item->offset_bytes = chunk->used_bytes;
  chunk->used_bytes += footprint_bytes(header.size_bytes);
  return item;
}

std::span<std::uint8_t> Arena::claim_fresh_pages(const Item& item) {
  Chunk& chunk = chunk_of(item);
  const std::size_t end =
      std::min(round_up(chunk.used_bytes, kHugePageBytes) + 2 * kHugePageBytes, chunk.size_bytes);
  const std::size_t begin = std::exchange(chunk.claimed_bytes, end);
  return {chunk.memory + begin, end - begin};
}

void Arena::discard(const Item& item) {
  chunk_of(item).wasted_bytes += footprint_bytes(item.size_bytes);
  wasted_bytes_ += footprint_bytes(item.size_bytes);
}

std::vector<Item*> Arena::newest_items() const {
  const Chunk& chunk = *chunks_.back();
  std::vector<Item*> items;
  for (std::size_t at = kFirstItemOffset; at < chunk.used_bytes;) {
    at +=
        footprint_bytes(items.emplace_back(reinterpret_cast<Item*>(chunk.memory + at))->size_bytes);
  }
  return items;
}

void Arena::drop_newest_chunk() {
  const Chunk& chunk = *chunks_.back();
  size_bytes_ -= chunk.size_bytes;
  wasted_bytes_ -= chunk.wasted_bytes;
  if (open_chunk_ == &chunk) open_chunk_ = nullptr;
  chunks_.pop_back();
}

}  // namespace stoker::cache
