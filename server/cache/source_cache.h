#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/cache/cache.h"
#include "server/cache/cached_pixels.h"
#include "server/storage/source.h"
#include "server/system/sample_stats.h"

namespace stoker::cache {

/// The daemon that caches a source's file and index for all.
inline int owner_of(std::uint64_t key, int daemons) { return static_cast<int>(key % daemons); }

/// Names the two forms in which a source's pixels may be cached, or is 0 for one that is not
/// wanted.
struct PixelDigests {
  /// Of the decoding, and the operations that are the same at each visit.
  std::uint64_t prefix = 0;
  /// Of the decoding alone.
  std::uint64_t decoded = 0;
};

/// What storage, the cache or a peer gave for one visit to a source: its file or its pixels.
struct Loaded {
  std::uint64_t key = 0;
  PixelDigests digests;
  storage::Status status;
  system::Origin origin = system::Origin::kMemory;

  /// Holds the file's bytes, or the cached pixels.
  std::shared_ptr<const void> holder;
  Bytes bytes;
  const Item* pixels = nullptr;
  /// Those pixels have been through the fixed operations.
  bool has_prefix = false;
  /// The memory that this takes outside the cache.
  std::size_t size_bytes = 0;

  /// For another daemon's source: the seek index that it has lent, and where a new one is to go.
  std::uint64_t index_digest = 0;
  std::string index_marks;
  std::function<void(std::uint64_t digest, Bytes marks)> share_index;

  std::weak_ptr<const void> unheld;

  /// For one that waits to be used: lets the cache free what it has given.
  void let_go_of_cache();
  /// Undoes that. False if the cache has freed it meanwhile.
  bool hold_again() { return holder || (holder = unheld.lock()); }
};

/// How much of the cache one stream uses.
struct Policy {
  /// The best tier that it finds and adds. None for no cache.
  std::optional<Tier> last_tier;
  /// The dataset's name.
  std::string group;
  /// The variants of the groups that its pixels go to.
  PixelDigests variants;
  /// Over all epochs. With 0, no pixels are added.
  std::int64_t visited_samples = 0;
  /// Files are added only of the sources that this rank owns among so many daemons.
  int rank = 0;
  int daemons = 1;
};

/// Reads a source past the cache.
Loaded read_directly(const storage::Source& source);

/// One stream's way to its sources, through the cache. Thread-safe. Calls throw SampleError with
/// the cause but no location.
class SourceCache {
 public:
  SourceCache(Cache& cache, Policy policy);

  /// The step that may wait for storage. What is cached counts only if the source has not changed.
  Loaded load(const storage::Source& source, PixelDigests digests) const;
  /// Whether the source is another daemon's, and not at hand as pixels.
  bool is_worth_borrowing(const storage::Source& source, PixelDigests digests) const;
  /// For another daemon: the index if there is one, and the file unless it would not be cached.
  /// Does not throw; the borrower finds any fault for itself.
  Loaded lend(const storage::Source& source, bool with_file) const;

  bool has_indexes() const { return indexes_ != nullptr; }
  /// An index's version is the digest of the bytes that it was made from.
  std::shared_ptr<const Item> find_index(std::uint64_t key) const;
  void put_index(std::uint64_t key, std::uint64_t digest, Bytes marks) const;

  struct PixelRoom {
    /// To be filled and then published. Null if the cache does not take these pixels.
    std::shared_ptr<Item> item;
    /// If so: another stream has come first, so no lesser form is needed.
    bool is_taken = false;
  };
  PixelRoom reserve_pixels(const Loaded& loaded, bool is_prefix, const PixelHeader& header) const;

  Cache& cache() const { return cache_; }
  const Policy& policy() const { return policy_; }

 private:
  bool owns(std::uint64_t key) const { return owner_of(key, policy_.daemons) == policy_.rank; }
  std::shared_ptr<const Item> find_pixels(std::uint64_t key, PixelDigests digests,
                                          bool is_prefix) const;
  Loaded read_and_add(const storage::Source& source, std::uint64_t key) const;

  Cache& cache_;
  Policy policy_;
  /// Null where that tier is not used.
  Cache::Handle indexes_;
  Cache::Handle files_;
  Cache::Handle prefixes_;
  Cache::Handle decoded_;
};

}  // namespace stoker::cache
