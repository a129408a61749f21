#pragma once

// A shuffle visits everything once per epoch, so evicting what is old would never give a hit. The
// cache admits until it is full, and from then on makes room only for a tier with a better claim,
// or at the cost of a dataset that nobody reads.

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include <chrono>
#include "server/cache/shelf.h"

namespace stoker {

/// The daemon's one memory budget for all that it keeps between epochs. Thread-safe.
class Cache {
 public:
  struct Entry;
  /// A shelf counts as in use while such a handle to it lives.
  using Handle = std::shared_ptr<Entry>;

  /// What will come after one sample's pixels.
  struct Outlook {
    std::int64_t samples = 0;
    /// That each needs in the other tiers.
    std::size_t file_bytes = 0;
  };
  /// After this many calls of tidy() without a shortage, a cache that shrank may grow again.
  static constexpr int kCalmChecks = 120;

  /// `spare_bytes` tells how much more the machine can give, or by how much it is short.
  Cache(std::size_t capacity_bytes, std::function<std::int64_t()> spare_bytes);
  ~Cache();

  /// The items last as long as `owner` does. Those who give the same key share them.
  Handle open(const std::shared_ptr<const void>& owner, Tier tier, const std::string& key,
              std::int64_t samples);
  std::shared_ptr<const Item> find(const Handle& handle, std::int64_t sample) const;

  /// Room to be filled and then published, or null. A sample whose room is never published gets no
  /// more. Pixels are admitted only while it looks as if all of them will fit.
  std::shared_ptr<Item> reserve(const Handle& handle, std::int64_t sample, const Item& header,
                                const Outlook& outlook);
  /// Whether the sample was given room, published or not.
  bool has_room_for(const Handle& handle, std::int64_t sample) const;
  void publish(const Handle& handle, std::int64_t sample, const Item& item);
  void put(const Handle& handle, std::int64_t sample, std::uint64_t version, Bytes content);
  /// Whether the last item that was offered found no room.
  bool is_full(const Handle& handle) const;

  /// Frees what owners have left behind, and shrinks if the machine runs short.
  void tidy();
  /// Shrinks by at least so much, if it holds that.
  void give_up(std::size_t size_bytes);
  std::size_t capacity_bytes() const;
  /// Of one tier, or of all.
  std::size_t size_bytes(std::optional<Tier> tier = std::nullopt) const;

 private:
  std::size_t used_bytes() const;
  std::size_t free_bytes() const;
  bool will_fit(Entry& pixels, std::size_t item_bytes, const Outlook& outlook) const;
  void shrink_to(std::size_t size_bytes);
  bool evict_for(const Entry* claimant);

  const std::function<std::int64_t()> spare_bytes_;
  const std::size_t limit_bytes_;
  mutable std::mutex mutex_;
  /// All guarded by mutex_.
  std::size_t capacity_bytes_;
  int calm_checks_ = 0;
  std::chrono::steady_clock::time_point next_warning_;
  std::list<Handle> entries_;
};

}  // namespace stoker
