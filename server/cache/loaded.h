#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/cache/arena.h"
#include "server/storage/source.h"
#include "server/system/sample_stats.h"

namespace stoker::cache {

/// Names the two forms in which a source's pixels may be cached, or is 0 for one that is not
/// wanted.
struct PixelDigests {
  /// Of the decoding, and the operations that are the same at each visit.
  std::uint64_t prefix = 0;
  /// Of the decoding alone.
  std::uint64_t decoded = 0;
  /// That decoding can start from a JPEG's packed coefficients.
  bool takes_packed = false;
};

/// What storage, the cache or a peer gave for one visit to a source: its file, its packed
/// coefficients or its pixels.
struct Loaded {
  std::uint64_t key = 0;
  PixelDigests digests;
  storage::Status status;
  /// When storage gave that status.
  Ticks seen{};
  /// That was at an earlier visit.
  bool is_trusted = false;
  system::Origin origin = system::Origin::kMemory;
  /// The client has handed it over, and will again.
  bool is_from_client = false;
  /// Another daemon owns it.
  bool is_anothers = false;

  /// Holds the one of the next three that is set.
  std::shared_ptr<const void> holder;
  Bytes bytes;
  Bytes packed;
  const Item* pixels = nullptr;
  /// Those pixels have been through the fixed operations.
  bool has_prefix = false;
  /// The memory that this takes outside the cache.
  std::size_t size_bytes = 0;

  /// The seek index that its owner has lent or the disk has had, and where a new one is to go if
  /// the source is another daemon's.
  std::uint64_t index_digest = 0;
  std::string index_marks;
  std::function<void(std::uint64_t digest, Bytes marks)> share_index;

  /// What `holder` was before let_go_of_cache().
  std::weak_ptr<const void> unheld;

  bool is_from_cache() const {
    return origin == system::Origin::kCachedPixels || origin == system::Origin::kCachedPacked ||
           origin == system::Origin::kCachedFile;
  }
  /// For one that waits to be used: lets the cache free what it has given.
  void let_go_of_cache() {
    if (is_from_cache() && size_bytes == 0) unheld = std::exchange(holder, nullptr);
  }
  /// Undoes that. False if the cache has freed it meanwhile.
  bool hold_again() { return holder || (holder = unheld.lock()); }
};

}  // namespace stoker::cache
