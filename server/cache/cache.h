#pragma once
// Items are found by their key alone, whoever added them. They lie in groups, which matter only for
// who gets the room.
//
// A shuffle visits everything once per epoch, so evicting what is old would never give a hit. The
// cache admits until it is full, and from then on makes room only for an earlier tier, or at the
// cost of a group that nobody reads.

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "server/cache/arena.h"
#include "server/cache/room_plan.h"

namespace stoker::cache {

class DiskCache;
struct DiskOptions;

/// The daemon's one memory budget for all that it keeps between epochs. Thread-safe.
class Cache {
 public:
  struct User;
  /// One stream's access to one tier. While it lives, the group that it adds to and those in which
  /// it has found something count as in use. It must not outlast the cache.
  using Handle = std::shared_ptr<User>;

  /// After this many calls of tidy() without a shortage, a cache that shrank may grow again.
  static constexpr int kCalmChecks = 120;
  /// After this many without use, a group yields to any other.
  static constexpr int kAbandonedChecks = 600;

  /// `spare_bytes` tells how much more the machine can give, or by how much it is short.
  Cache(std::size_t capacity_bytes, std::function<std::int64_t()> spare_bytes);
  ~Cache();

  /// Before any stream opens. What its table takes beyond a little comes out of the capacity.
  void add_disk(const DiskOptions& options);
  /// Null if there is none.
  DiskCache* disk() const { return disk_.get(); }

  /// `name` is a dataset's. `variant` tells apart the ways in which its pixels are prepared.
  Handle open(Tier tier, const std::string& name, std::uint64_t variant = 0);

  std::shared_ptr<const Item> find(const Handle& handle, std::uint64_t key);
  /// Room to be filled and then published, or null. A key whose room is never published gets no
  /// more for that version.
  std::shared_ptr<Item> reserve(const Handle& handle, const Item& header);
  /// Published or not.
  bool has_item(const Handle& handle, std::uint64_t key) const;
  void publish(Item& item);
  /// For a stale item, which may have been dropped already.
  void forget(const Item& item);
  /// The header's size does not count.
  void put(const Handle& handle, Item header, Bytes content);
  /// Whether the last item that was offered found no room.
  bool is_full(const Handle& handle) const;
  /// Whether an item of that size would find room, if need be at the cost of others.
  bool would_admit(const Handle& handle, std::size_t item_bytes) const;

  /// Shared by all who add to that group, and valid while the handle lives.
  static RoomPlan& plan_of(const Handle& handle);
  /// What is left for a dataset by the others in use, and by its pixels in other variants than
  /// these.
  std::size_t room_bytes(const Handle& pixels, const Handle& other_pixels) const;

  /// Waits for any other thread's turn with this source, so that it is read only once.
  [[nodiscard]] std::shared_ptr<void> take_turn(std::uint64_t key);
  /// Null in the place of waiting, so a thread may hold many.
  [[nodiscard]] std::shared_ptr<void> try_to_take_turn(std::uint64_t key);

  /// Whether that version of a file has been read to its end without damage. This takes a few
  /// bytes, and is kept at every cache level.
  bool is_known_whole(std::uint64_t key, std::uint64_t version) const;
  void note_whole(std::uint64_t key, std::uint64_t version);

  /// Once a second. Shrinks if the machine runs short.
  void tidy();
  /// Shrinks by at least so much, if it holds that.
  void give_up(std::size_t size_bytes);

  std::size_t capacity_bytes() const;
  /// Of one tier, or of all.
  std::size_t size_bytes(std::optional<Tier> tier = std::nullopt) const;

 private:
  struct Group;
  struct Tables;

  Item* item_at(const User& user, std::uint64_t key) const;
  std::shared_ptr<void> turn_with(std::uint64_t key);
  std::size_t used_bytes() const;
  std::size_t free_bytes() const { return capacity_bytes_ - used_bytes(); }
  std::size_t obtainable_bytes(const Group& claimant) const;
  static bool may_lose(const Group& group, const Group* claimant);
  void discard(Item& stale);
  void drop_newest_chunk(Group& group);
  void shrink_to(std::size_t size_bytes);
  bool evict_for(const Group* claimant);

  const std::function<std::int64_t()> spare_bytes_;
  const std::size_t limit_bytes_;
  std::unique_ptr<DiskCache> disk_;

  mutable std::mutex mutex_;
  std::condition_variable turn_ended_;
  /// All guarded by mutex_.
  std::size_t capacity_bytes_;
  int calm_checks_ = 0;
  std::chrono::steady_clock::time_point next_warning_;
  std::list<Group> groups_;
  std::unique_ptr<Tables> tables_;
  std::set<std::uint64_t> being_read_;
};

}  // namespace stoker::cache
