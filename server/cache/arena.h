#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "server/cache/freshness.h"
#include "server/image/image.h"

namespace stoker::cache {

/// When memory is short, the later tiers are dropped first. Borrowed files are those that another
/// daemon owns.
enum class Tier : std::uint8_t { kIndex, kBytes, kBorrowed, kPacked, kPixels };

/// What is cached of one source. Its content follows it in memory, and then a Buffer's slack.
struct Item {
  std::uint64_t key = 0;
  /// Of the source that it came from.
  std::uint64_t version = 0;
  std::uint32_t size_bytes = 0;
  /// From its chunk's start.
  std::uint32_t offset_bytes : 31 = 0;
  /// Its content has not been written yet, and perhaps never will be.
  bool is_pending : 1 = true;
  mutable Sighting sighting;

  std::uint8_t* data() { return reinterpret_cast<std::uint8_t*>(this + 1); }
  Bytes bytes() const { return {reinterpret_cast<const std::uint8_t*>(this + 1), size_bytes}; }
};

/// Memory for items, which lie back to back in a few large chunks. Those cost fewer page faults
/// than small allocations, and really go back to the system when they are dropped. Guarded by the
/// cache's mutex.
class Arena {
 public:
  Arena() = default;
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  /// The item must not have been dropped.
  static Arena& of(const Item& item);
  /// Keeps its chunk mapped, even once that is dropped.
  static std::shared_ptr<Item> hold(Item& item);

  std::size_t size_bytes() const { return size_bytes_; }
  /// Of items that were discarded. It comes back only with their chunks.
  std::size_t wasted_bytes() const { return wasted_bytes_; }

  /// How much the arena must grow to take this item, and how much it would like to.
  std::size_t least_growth_bytes(std::size_t item_bytes) const;
  std::size_t best_growth_bytes(std::size_t item_bytes) const;

  /// Null if the system has no memory.
  Item* add(const Item& header, std::size_t growth_bytes);
  /// Memory a little past a new item that nobody has been told to fault in yet. Left to the
  /// writers of neighbouring items, each huge page would be cleared by several of them at once.
  static std::span<std::uint8_t> claim_fresh_pages(const Item& item);
  void discard(const Item& item);

  /// What drop_newest_chunk() would drop, discarded items too. The arena must not be empty.
  std::vector<Item*> newest_items() const;
  void drop_newest_chunk();

 private:
  struct Chunk;

  static Chunk& chunk_of(const Item& item);

  std::vector<std::shared_ptr<Chunk>> chunks_;
  /// The one that small items go into, if any.
  Chunk* open_chunk_ = nullptr;
  std::size_t size_bytes_ = 0;
  std::size_t wasted_bytes_ = 0;
};

}  // namespace stoker::cache
