#pragma once

#include <memory>
#include <string>

#include "server/cache/cache.h"
#include "server/cache/cached_pixels.h"
#include "server/cache/disk_cache.h"
#include "server/cache/loaded.h"

namespace stoker::cache {

/// The daemon that caches a source's file and index for all.
inline int owner_of(const storage::Source& source, std::uint64_t key, int daemons) {
  return static_cast<int>(source.placement.value_or(key) % daemons);
}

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
  /// This rank keeps the files that it owns among so many daemons, and others where it has room.
  int rank = 0;
  int daemons = 1;
  /// Tells apart, on the disk, datasets that have one name.
  std::int64_t disk_variant = 0;
  /// The most that this node reads in an epoch, or 0 if that is not known.
  std::int64_t own_sources = 0;
};

/// The header of an item that is made from what was loaded.
Item item_for(const Loaded& loaded, std::uint64_t key);

/// Reads a source past the cache.
Loaded read_directly(const storage::Source& source);

/// One stream's way to its sources, through the cache. Thread-safe. Calls throw SampleError with
/// the cause but no location.
class SourceCache {
 public:
  SourceCache(Cache& cache, Policy policy);

  /// The step that may wait for storage. What is cached counts only if the source has not changed.
  Loaded load(const storage::Source& source, PixelDigests digests,
              Ticks max_age = Freshness::kLongestTrust) const;
  /// For a source that is only ever kept as it is, such as a mask or a row.
  Loaded load_plain(const storage::Source& source, Ticks max_age = Freshness::kLongestTrust) const;
  /// Of bytes that were read anyway: keeps them on the disk, or else in memory, if there is room.
  void keep(const storage::Source& source, Bytes content) const;
  /// In any form, though perhaps of an old version.
  bool has(const storage::Source& source, PixelDigests digests) const;
  /// Whether the source is another daemon's, and not at hand.
  bool is_worth_borrowing(const storage::Source& source, PixelDigests digests) const;
  /// For another daemon: the index if there is one, and the file unless it would not be cached.
  /// Does not throw; the borrower finds any fault for itself.
  Loaded lend(const storage::Source& source, bool with_file, Ticks max_age) const;
  /// What this stream asks of a lender.
  Ticks max_age() const { return freshness_.max_age(ticks_now()); }

  bool has_indexes() const { return indexes_ != nullptr; }
  /// An index's version is the digest of the bytes that it was made from.
  std::shared_ptr<const Item> find_index(std::uint64_t key) const;
  void put_index(std::uint64_t key, std::uint64_t digest, Bytes marks) const;

  /// What a visit is to add to the cache.
  struct Addition {
    /// Null if it adds no pixels. Otherwise to be filled and then published.
    std::shared_ptr<Item> pixels;
    /// Those are the result of the fixed operations.
    bool is_prefix = false;
    bool packs = false;
  };
  /// Decides that, and keeps the file if it is worth it. `prefix` is null without fixed operations.
  Addition admit(const Loaded& loaded, bool is_jpeg, const PixelHeader& decoded,
                 const PixelHeader* prefix) const;
  /// After admit() has asked for it. `packed` is empty if the file cannot be packed.
  void put_packed(const Loaded& loaded, Bytes packed, bool is_slow_to_decode) const;

  Cache& cache() const { return cache_; }
  const Policy& policy() const { return policy_; }
  bool keeps_files() const { return files_ != nullptr; }
  bool has_disk() const { return on_disk_ != nullptr; }
  bool is_filling_disk() const { return on_disk_ && cache_.disk()->is_filling(on_disk_); }
  bool keeps_pixels() const { return decoded_ && policy_.visited_samples > 0; }

 private:
  struct Found {
    system::Origin origin = system::Origin::kMemory;
    bool has_prefix = false;
    std::weak_ptr<const Item> item;
  };

  bool is_anothers(const storage::Source& source, std::uint64_t key) const {
    return owner_of(source, key, policy_.daemons) != policy_.rank;
  }
  const Cache::Handle& files_for(const Loaded& loaded) const {
    return loaded.is_anothers ? borrowed_ : files_;
  }
  Loaded load_whole(const storage::Source& source, PixelDigests digests, Ticks max_age,
                    bool is_plain) const;
  Loaded load_slice(const storage::Source& source, Ticks max_age) const;
  /// Whether one more file would be kept, in memory or on the disk.
  bool has_room(std::size_t size_bytes) const;
  /// Calls `accept` with each form that is cached, from the best on, until it is true.
  template <class Accept>
  bool find(std::uint64_t key, PixelDigests digests, const Accept& accept) const;
  /// Null if the source has changed. `loaded` gets its status, and keeps it for further calls.
  std::shared_ptr<const Item> if_current(const std::weak_ptr<const Item>& found,
                                         const storage::Source& source, Ticks max_age,
                                         Loaded& loaded) const;
  /// Whether the source may count as unchanged unasked. `loaded` then gets that status.
  bool trusts(Sighting& sighting, std::uint64_t version, std::size_t size_bytes,
              const storage::Source& source, Ticks max_age, Loaded& loaded) const;
  /// `loaded` is as for if_current().
  bool load_from_disk(const storage::Source& source, Ticks max_age, Loaded& loaded) const;
  void load_index_from_disk(Loaded& loaded) const;
  bool put_on_disk(const Loaded& loaded) const;
  bool keeps_file_at_once() const;
  void put_file(const Loaded& loaded) const;

  RoomPlan& plan() const;
  /// The file's size stands in for the mean until that is known.
  RoomPlan::Situation situation(std::size_t file_bytes) const;
  bool can_pack(const Loaded& loaded) const;
  bool was_packed_meanwhile(const Loaded& loaded) const;
  bool has_room_to_pack(const Loaded& loaded) const;
  bool is_time_to_fill(const Loaded& loaded, const RoomPlan::Choice& choice) const;

  Cache& cache_;
  Policy policy_;
  mutable Freshness freshness_;
  /// Null where that tier is not used.
  Cache::Handle indexes_;
  Cache::Handle files_;
  Cache::Handle borrowed_;
  Cache::Handle packed_;
  Cache::Handle prefixes_;
  Cache::Handle decoded_;
  DiskCache::Handle on_disk_;
};

}  // namespace stoker::cache
