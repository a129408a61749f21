#include "server/cache/cache.h"

#include <spdlog/spdlog.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace stoker {

struct Cache::Entry {
  std::weak_ptr<const void> owner;
  std::string key;
  Shelf shelf;
  /// Pixels that turned out not to fit admit no more.
  bool is_closed = false;
  bool is_full = false;
  /// It has lost items while idle. If it could take them back, two datasets would take turns.
  bool was_displaced = false;
  /// Of the samples offered so far.
  double offers = 0;
  double offered_bytes = 0;

  bool belongs_with(const Entry& other) const { return owner.lock() == other.owner.lock(); }
};

namespace {

bool is_idle(const Cache::Handle& entry) { return entry.use_count() == 1; }

void discard(Cache::Entry& entry, std::int64_t sample, const Item& stale) {
  Shelf& shelf = entry.shelf;
  shelf.discard(sample, stale);
  // So many files have changed that starting afresh is the best use of the room.
  if (shelf.wasted_bytes() > shelf.size_bytes() / 4) {
    shelf = Shelf(shelf.tier(), shelf.samples());
    entry.is_closed = false;
  }
}

}  // namespace

Cache::Cache(std::size_t capacity_bytes, std::function<std::int64_t()> spare_bytes)
    : spare_bytes_(std::move(spare_bytes)),
      limit_bytes_(capacity_bytes),
      capacity_bytes_(capacity_bytes) {}

Cache::~Cache() = default;

Cache::Handle Cache::open(const std::shared_ptr<const void>& owner, Tier tier,
                          const std::string& key, std::int64_t samples) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [](const Handle& entry) { return entry->owner.expired(); });
  for (const Handle& entry : entries_) {
    if (entry->owner.lock() == owner && entry->shelf.tier() == tier && entry->key == key)
      return entry;
  }
  return entries_.emplace_back(std::make_shared<Entry>(Entry{owner, key, {tier, samples}}));
}

std::shared_ptr<const Item> Cache::find(const Handle& handle, std::int64_t sample) const {
  const std::lock_guard lock(mutex_);
  return handle->shelf.find(sample);
}

std::shared_ptr<Item> Cache::reserve(const Handle& handle, std::int64_t sample, const Item& header,
                                     const Outlook& outlook) {
  std::unique_lock lock(mutex_);
  Shelf& shelf = handle->shelf;
  const bool is_pixels = shelf.tier() == Tier::kPixels;
  if (const auto kept = shelf.find(sample)) {
    if (kept->version == header.version) return nullptr;
    discard(*handle, sample, *kept);
  }
  if (handle->is_closed || shelf.is_pending(sample)) return nullptr;
  if (is_pixels && !will_fit(*handle, header.size_bytes, outlook)) return nullptr;

  handle->is_full = true;
  const std::size_t least_bytes = shelf.least_growth_bytes(header.size_bytes);
  if (least_bytes > capacity_bytes_) return nullptr;
  while (least_bytes > free_bytes()) {
    if (evict_for(handle.get())) continue;
    handle->is_closed = is_pixels;
    return nullptr;
  }
  const std::size_t growth_bytes =
      std::min(shelf.best_growth_bytes(header.size_bytes), free_bytes());
  if (growth_bytes > 0 && spare_bytes_() < static_cast<std::int64_t>(growth_bytes)) {
    shrink_to(used_bytes());
    return nullptr;
  }
  auto item = shelf.add(sample, header, growth_bytes);
  if (!item) return nullptr;
  handle->is_full = false;
  const std::span fresh = shelf.claim_fresh_pages(sample);
  lock.unlock();
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which old headers lack.
  // Before Linux 5.14 this fails, and the pages come as they are written.
  if (!fresh.empty()) madvise(fresh.data(), fresh.size(), kPopulateWrite);
  return item;
}

bool Cache::has_room_for(const Handle& handle, std::int64_t sample) const {
  const std::lock_guard lock(mutex_);
  return handle->shelf.is_pending(sample) || handle->shelf.find(sample);
}

void Cache::publish(const Handle& handle, std::int64_t sample, const Item& item) {
  const std::lock_guard lock(mutex_);
  handle->shelf.publish(sample, item);
}

void Cache::put(const Handle& handle, std::int64_t sample, std::uint64_t version, Bytes content) {
  const auto item = reserve(handle, sample, {version, content.size()}, {});
  if (!item) return;
  std::memcpy(item->data(), content.data(), content.size());
  publish(handle, sample, *item);
}

bool Cache::is_full(const Handle& handle) const {
  const std::lock_guard lock(mutex_);
  return handle->is_full || capacity_bytes_ == 0;
}

void Cache::tidy() {
  const std::int64_t spare_bytes = spare_bytes_();
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [](const Handle& entry) { return entry->owner.expired(); });
  if (spare_bytes < 0) {
    shrink_to(used_bytes() - std::min<std::size_t>(used_bytes(), -spare_bytes));
  } else if (capacity_bytes_ < limit_bytes_ && ++calm_checks_ >= kCalmChecks) {
    calm_checks_ = 0;
    capacity_bytes_ = std::clamp(used_bytes() + spare_bytes / 2, capacity_bytes_, limit_bytes_);
    for (const Handle& entry : entries_) entry->is_closed = entry->is_full = false;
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
  for (const Handle& entry : entries_) {
    if (!tier || entry->shelf.tier() == tier) total += entry->shelf.size_bytes();
  }
  return total;
}

std::size_t Cache::used_bytes() const {
  std::size_t total = 0;
  for (const Handle& entry : entries_) total += entry->shelf.size_bytes();
  return total;
}

std::size_t Cache::free_bytes() const { return capacity_bytes_ - used_bytes(); }

bool Cache::will_fit(Entry& pixels, std::size_t item_bytes, const Outlook& outlook) const {
  ++pixels.offers;
  pixels.offered_bytes += static_cast<double>(item_bytes + outlook.file_bytes);
  std::size_t room_bytes = capacity_bytes_;
  for (const Handle& other : entries_) {
    const bool is_counted_in = other.get() == &pixels || (other->shelf.tier() != Tier::kPixels &&
                                                          other->belongs_with(pixels));
    if (!is_counted_in && !is_idle(other)) room_bytes -= other->shelf.size_bytes();
  }
  return pixels.offered_bytes / pixels.offers * static_cast<double>(outlook.samples) <=
         static_cast<double>(room_bytes);
}

bool Cache::evict_for(const Entry* claimant) {
  const auto may_lose = [&](const Handle& entry) {
    if (entry->shelf.size_bytes() == 0) return false;
    if (claimant == nullptr || entry->shelf.tier() > claimant->shelf.tier()) return true;
    return is_idle(entry) && !claimant->was_displaced;
  };
  const auto readiness = [&](const Handle& entry) {
    return std::tuple(may_lose(entry), is_idle(entry), entry->shelf.tier());
  };
  const Handle& victim = *std::ranges::max_element(entries_, {}, readiness);
  if (!may_lose(victim)) return false;
  victim->was_displaced = victim->was_displaced || is_idle(victim);
  victim->is_closed = victim->shelf.tier() == Tier::kPixels && !is_idle(victim);
  victim->shelf.shrink();
  return true;
}

}  // namespace stoker
