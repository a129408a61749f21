#include "server/cache/cache.h"

#include <spdlog/spdlog.h>
#include <sys/mman.h>

#include <algorithm>
#include <boost/unordered/unordered_flat_set.hpp>
#include <utility>

#include "server/cache/disk_cache.h"

namespace stoker::cache {
namespace {

/// So much of the disk cache's table does not count against the capacity.
constexpr std::size_t kFreeDiskTableBytes = std::size_t{96} << 20;

}  // namespace

struct Cache::Group : Arena {
  Group(Tier tier, std::string name, std::uint64_t variant)
      : tier(tier), name(std::move(name)), variant(variant) {}

  bool is_idle() const { return users == 0; }

  const Tier tier;
  const std::string name;
  const std::uint64_t variant;
  int users = 0;
  int idle_checks = 0;
  /// It has lost items to an earlier tier while in use, and would only lose new ones too.
  bool is_closed = false;
  bool is_full = false;
  /// It has lost items while idle. If it could take them back, two datasets would take turns.
  bool was_displaced = false;
  RoomPlan plan;
};

struct Cache::User {
  Cache& cache;
  RoomPlan& plan;
  /// The first is the one that it adds to.
  std::vector<Group*> groups;

  Group& own() const { return *groups.front(); }

  void use(Group& group) {
    if (std::ranges::count(groups, &group) > 0) return;
    groups.push_back(&group);
    ++group.users;
    group.idle_checks = 0;
  }

  ~User() {
    const std::lock_guard lock(cache.mutex_);
    for (Group* group : groups) --group->users;
  }
};

struct Cache::Tables {
  /// An entry is only a pointer, since there are several for each sample.
  struct ByKey {
    using is_transparent = void;
    static std::uint64_t key_of(std::uint64_t key) { return key; }
    static std::uint64_t key_of(const Item* item) { return item->key; }
    std::size_t operator()(auto entry) const { return key_of(entry); }
    bool operator()(auto one, auto other) const { return key_of(one) == key_of(other); }
  };
  using Items = boost::unordered_flat_set<Item*, ByKey, ByKey>;

  Items& of(Tier tier) { return items[static_cast<int>(tier)]; }

  std::array<Items, static_cast<int>(Tier::kPixels) + 1> items;
  boost::unordered_flat_set<std::uint64_t> whole_files;
};

Cache::Cache(std::size_t capacity_bytes, std::function<std::int64_t()> spare_bytes)
    : spare_bytes_(std::move(spare_bytes)),
      limit_bytes_(capacity_bytes),
      capacity_bytes_(capacity_bytes),
      tables_(std::make_unique<Tables>()) {}

Cache::~Cache() = default;

void Cache::add_disk(const DiskOptions& options) {
  disk_ = std::make_unique<DiskCache>(options, kFreeDiskTableBytes + limit_bytes_ / 2);
}

Cache::Handle Cache::open(Tier tier, const std::string& name, std::uint64_t variant) {
  Handle user;
  const std::lock_guard lock(mutex_);
  const auto known = std::ranges::find_if(groups_, [&](const Group& group) {
    return group.tier == tier && group.variant == variant && group.name == name;
  });
  Group& group = known != groups_.end() ? *known : groups_.emplace_back(tier, name, variant);
  // Those that left it no room may have gone since.
  if (group.is_idle()) group.is_closed = group.is_full = false;
  user.reset(new User{*this, group.plan});  // NOLINT(modernize-make-shared): an aggregate.
  user->use(group);
  return user;
}

Item* Cache::item_at(const User& user, std::uint64_t key) const {
  const Tables::Items& items = tables_->of(user.own().tier);
  const auto found = items.find(key);
  return found == items.end() ? nullptr : *found;
}

std::shared_ptr<const Item> Cache::find(const Handle& handle, std::uint64_t key) {
  const std::lock_guard lock(mutex_);
  Item* item = item_at(*handle, key);
  if (item == nullptr || item->is_pending) return nullptr;
  handle->use(static_cast<Group&>(Arena::of(*item)));
  return Arena::hold(*item);
}

std::shared_ptr<Item> Cache::reserve(const Handle& handle, const Item& header) {
  std::unique_lock lock(mutex_);
  Group& group = handle->own();
  if (Item* known = item_at(*handle, header.key)) {
    if (known->version == header.version) return nullptr;
    discard(*known);
  }
  if (group.is_closed) return nullptr;

  group.is_full = true;
  const std::size_t least_bytes = group.least_growth_bytes(header.size_bytes);
  if (least_bytes > obtainable_bytes(group)) return nullptr;
  while (least_bytes > free_bytes()) {
    if (!evict_for(&group)) return nullptr;
  }
  const std::size_t growth_bytes =
      std::min(group.best_growth_bytes(header.size_bytes), free_bytes());
  if (growth_bytes > 0 && spare_bytes_() < static_cast<std::int64_t>(growth_bytes)) {
    shrink_to(used_bytes());
    return nullptr;
  }
  Item* added = group.add(header, growth_bytes);
  if (added == nullptr) return nullptr;
  group.is_full = false;
  tables_->of(group.tier).insert(added);
  auto item = Arena::hold(*added);
  const std::span fresh = Arena::claim_fresh_pages(*added);
  lock.unlock();

  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which old headers lack.
  // Before Linux 5.14 this fails, and the pages come as they are written.
  if (!fresh.empty()) madvise(fresh.data(), fresh.size(), kPopulateWrite);
  return item;
}

bool Cache::has_item(const Handle& handle, std::uint64_t key) const {
  const std::lock_guard lock(mutex_);
  return item_at(*handle, key) != nullptr;
}

void Cache::publish(Item& item) {
  const std::lock_guard lock(mutex_);
  item.is_pending = false;
}

void Cache::forget(const Item& item) {
  const std::lock_guard lock(mutex_);
  for (const Tables::Items& items : tables_->items) {
    if (const auto found = items.find(item.key); found != items.end() && *found == &item) {
      return discard(**found);
    }
  }
}

void Cache::put(const Handle& handle, Item header, Bytes content) {
  header.size_bytes = content.size();
  const auto item = reserve(handle, header);
  if (!item) return;
  std::ranges::copy(content, item->data());
  publish(*item);
}

bool Cache::is_full(const Handle& handle) const {
  const std::lock_guard lock(mutex_);
  return handle->own().is_full || capacity_bytes_ == 0;
}

std::shared_ptr<void> Cache::take_turn(std::uint64_t key) {
  std::unique_lock lock(mutex_);
  turn_ended_.wait(lock, [&] { return being_read_.insert(key).second; });
  return turn_with(key);
}

std::shared_ptr<void> Cache::try_to_take_turn(std::uint64_t key) {
  const std::lock_guard lock(mutex_);
  return being_read_.insert(key).second ? turn_with(key) : nullptr;
}

std::shared_ptr<void> Cache::turn_with(std::uint64_t key) {
  return {this, [this, key](void*) {
            const std::lock_guard ending(mutex_);
            being_read_.erase(key);
            turn_ended_.notify_all();
          }};
}

bool Cache::is_known_whole(std::uint64_t key, std::uint64_t version) const {
  const std::lock_guard lock(mutex_);
  return tables_->whole_files.contains(key ^ version);
}

void Cache::note_whole(std::uint64_t key, std::uint64_t version) {
  constexpr std::size_t kMostFiles = 25'000'000;
  const std::lock_guard lock(mutex_);
  if (tables_->whole_files.size() == kMostFiles) tables_->whole_files.clear();
  tables_->whole_files.insert(key ^ version);
}

void Cache::tidy() {
  const std::int64_t spare_bytes = spare_bytes_();
  const std::size_t table_bytes = std::max(disk_ ? disk_->table_bytes() : 0, kFreeDiskTableBytes);
  const std::size_t limit_bytes =
      limit_bytes_ - std::min(table_bytes - kFreeDiskTableBytes, limit_bytes_);
  const std::lock_guard lock(mutex_);
  capacity_bytes_ = std::min(capacity_bytes_, limit_bytes);
  while (used_bytes() > capacity_bytes_) evict_for(nullptr);
  groups_.remove_if([](Group& group) {
    if (!group.is_idle()) return false;
    ++group.idle_checks;
    return group.size_bytes() == 0 &&
           (!group.was_displaced || group.idle_checks >= kAbandonedChecks);
  });
  if (spare_bytes < 0) {
    shrink_to(used_bytes() - std::min<std::size_t>(used_bytes(), -spare_bytes));
  } else if (capacity_bytes_ < limit_bytes && ++calm_checks_ >= kCalmChecks) {
    calm_checks_ = 0;
    capacity_bytes_ = std::clamp(used_bytes() + spare_bytes / 2, capacity_bytes_, limit_bytes);
    for (Group& group : groups_) group.is_closed = group.is_full = false;
  }
}

void Cache::give_up(std::size_t size_bytes) {
  const std::lock_guard lock(mutex_);
  if (const std::size_t held_bytes = used_bytes(); held_bytes > 0) {
    shrink_to(held_bytes - std::min(held_bytes, size_bytes));
  }
}

void Cache::shrink_to(std::size_t size_bytes) {
  calm_checks_ = 0;
  if (std::exchange(capacity_bytes_, size_bytes) == size_bytes) return;
  while (used_bytes() > capacity_bytes_) evict_for(nullptr);
  const auto now = std::chrono::steady_clock::now();
  if (now < next_warning_) return;
  next_warning_ = now + std::chrono::minutes(1);
  spdlog::warn("memory is short, so the cache gives way to the job, and keeps at most {} bytes",
               size_bytes);
}

std::size_t Cache::capacity_bytes() const {
  const std::lock_guard lock(mutex_);
  return capacity_bytes_;
}

std::size_t Cache::size_bytes(std::optional<Tier> tier) const {
  const std::lock_guard lock(mutex_);
  std::size_t total = 0;
  for (const Group& group : groups_) {
    if (!tier || group.tier == tier) total += group.size_bytes();
  }
  return total;
}

std::size_t Cache::used_bytes() const {
  std::size_t total = 0;
  for (const Group& group : groups_) total += group.size_bytes();
  return total;
}

bool Cache::would_admit(const Handle& handle, std::size_t item_bytes) const {
  const std::lock_guard lock(mutex_);
  const Group& group = handle->own();
  return !group.is_closed && group.least_growth_bytes(item_bytes) <= obtainable_bytes(group);
}

std::size_t Cache::obtainable_bytes(const Group& claimant) const {
  std::size_t total = free_bytes();
  for (const Group& group : groups_) total += may_lose(group, &claimant) ? group.size_bytes() : 0;
  return total;
}

RoomPlan& Cache::plan_of(const Handle& handle) { return handle->plan; }

std::size_t Cache::room_bytes(const Handle& pixels, const Handle& other_pixels) const {
  const std::lock_guard lock(mutex_);
  std::size_t room = capacity_bytes_;
  for (const Group& group : groups_) {
    const bool is_own = group.tier == Tier::kPixels
                            ? &group == &pixels->own() || &group == &other_pixels->own()
                            : group.name == pixels->own().name;
    if (!is_own && !group.is_idle()) room -= group.size_bytes();
  }
  return room;
}

void Cache::discard(Item& stale) {
  auto& group = static_cast<Group&>(Arena::of(stale));
  tables_->of(group.tier).erase(&stale);
  group.discard(stale);
  if (group.wasted_bytes() <= group.size_bytes() / 4) return;
  // So many files have changed that starting afresh is the best use of the room.
  while (group.size_bytes() > 0) drop_newest_chunk(group);
  group.is_closed = false;
}

void Cache::drop_newest_chunk(Group& group) {
  Tables::Items& items = tables_->of(group.tier);
  for (Item* item : group.newest_items()) {
    // The key of a discarded item may be another's by now.
    if (const auto found = items.find(item); found != items.end() && *found == item) {
      items.erase(found);
    }
  }
  group.drop_newest_chunk();
  if (items.empty()) items = {};
}

bool Cache::may_lose(const Group& group, const Group* claimant) {
  if (group.size_bytes() == 0) return false;
  if (claimant == nullptr || group.tier > claimant->tier) return true;
  return group.is_idle() && (!claimant->was_displaced || group.idle_checks >= kAbandonedChecks);
}

bool Cache::evict_for(const Group* claimant) {
  const auto eviction_order = [&](const Group& group) {
    return std::tuple(may_lose(group, claimant), group.is_idle(), group.tier, group.idle_checks);
  };
  Group& victim = *std::ranges::max_element(groups_, {}, eviction_order);
  if (!may_lose(victim, claimant)) return false;
  victim.was_displaced = victim.was_displaced || victim.is_idle();
  victim.is_closed = victim.tier > Tier::kBytes && !victim.is_idle();
  drop_newest_chunk(victim);
  return true;
}

}  // namespace stoker::cache
