// Which segments a DiskCache has: finding those of other daemons, growing its own, and evicting.

#include <algorithm>

#include "common/fail.h"
#include "proto/status.pb.h"
#include "server/cache/disk_cache.h"
#include "server/cache/disk_table.h"

namespace stoker::cache {
namespace {

constexpr std::chrono::seconds kRefreshInterval{1};
constexpr std::chrono::minutes kAbandonedAfter{10};
/// A full segment is this fraction of the capacity, since room is freed a segment at a time.
constexpr std::int64_t kSegmentsPerCache = 16;
constexpr std::int64_t kLeastGrowthBytes = 64 << 10;
constexpr std::int64_t kMostGrowthBytes = 64 << 20;

}  // namespace

void DiskCache::refresh() {
  read_folder();
  // Only now, so that other readers wait for the new entries instead of missing them.
  next_refresh_ = Clock::now() + kRefreshInterval;
}

void DiskCache::read_folder() {
  try {
    // Sites clean their scratch space, also while jobs run.
    if (!folder_ || folder_->is_removed()) folder_.emplace(options_);
  } catch (const ServiceError& error) {
    note_problem(error.what());
  }
  auto contents = folder_ ? folder_->contents() : DiskFolder::Contents();
  if (!contents) return;
  std::set<std::string>& unknown = contents->segments;
  for (int slot = 0; slot < kSlots; ++slot) {
    const auto segment = slots_[slot].segment;
    if (!segment) continue;
    const bool is_listed = unknown.erase(segment->name()) > 0;
    is_listed && !segment->is_removed() ? take_new_entries(slot) : drop(slot);
  }
  for (const std::string& name : unknown) {
    auto segment = DiskSegment::open(folder_->fd(), name);
    if (const auto slot = segment ? adopt(std::move(segment)) : std::nullopt)
      take_new_entries(*slot);
  }
  if (!folder_) return;
  proto::DiskCacheStatus of_folder;
  folder_->report(of_folder);
  const std::lock_guard lock(mutex_);
  // Merging skips a value of 0.
  status_->clear_size_bytes();
  status_->clear_free_bytes();
  status_->MergeFrom(of_folder);
}

void DiskCache::take_new_entries(int slot) {
  while (true) {
    const std::vector<DiskSegment::Entry> entries = slots_[slot].segment->new_entries();
    if (entries.empty()) return;
    const std::lock_guard lock(mutex_);
    for (const DiskSegment::Entry& entry : entries) enter(entry, slot, 0);
  }
}

std::optional<int> DiskCache::adopt(std::shared_ptr<DiskSegment> segment) {
  const std::lock_guard lock(mutex_);
  auto* const slot = std::ranges::find(slots_, nullptr, &Slot::segment);
  if (slot == slots_.end()) return std::nullopt;
  const std::uint64_t group = segment->group();
  *slot = {std::move(segment), group, groups_[group].attempts};
  mark_segments(group);
  return static_cast<int>(slot - slots_.begin());
}

void DiskCache::drop(int slot) {
  std::erase_if(appending_, [&](const auto& entry) { return entry.second == slot; });
  std::unique_lock lock(mutex_);
  const Slot dropped = std::exchange(slots_[slot], {});
  lock.unlock();
  for (Table::Part& part : table_->parts) {
    const std::lock_guard erasing(mutex_);
    table_->size -= erase_if(part, [&](const Table::Entry& entry) { return entry.slot == slot; });
  }
}

std::optional<int> DiskCache::find_room(std::uint64_t group, std::int64_t size_bytes) {
  std::unique_lock lock(mutex_);
  const bool is_table_full = table_->size >= max_entries_;
  lock.unlock();
  if (const auto open = appending_.find(group); open != appending_.end() && !is_table_full) {
    const DiskSegment& segment = *slots_[open->second].segment;
    if (segment.used_bytes() + size_bytes <= segment.size_bytes()) return open->second;
  }
  refresh();
  if (!folder_ || size_bytes > folder_->capacity_bytes()) return std::nullopt;
  const Descriptor folder_lock = folder_->lock();
  if (!folder_lock) {
    note_problem("another daemon keeps it locked, or its file system has no locks");
    return std::nullopt;
  }
  if (is_table_full && !evict_for(group)) {
    note_problem("its table of entries is full; raise --cache-size, of which that may take half");
    return std::nullopt;
  }
  return grow_for(group, size_bytes);
}

std::optional<int> DiskCache::segment_to_append_to(std::uint64_t group, std::int64_t size_bytes) {
  const std::int64_t full_bytes = std::clamp(folder_->capacity_bytes() / kSegmentsPerCache,
                                             kLeastGrowthBytes, DiskSegment::kMaxBytes / 2);
  std::vector<int> candidates;
  for (int slot = 0; slot < kSlots; ++slot) {
    if (slots_[slot].segment && slots_[slot].group == group) candidates.push_back(slot);
  }
  std::ranges::sort(candidates, std::greater(),
                    [&](int slot) { return slots_[slot].segment->name(); });
  for (const int slot : candidates) {
    DiskSegment& segment = *slots_[slot].segment;
    if (!segment.is_writer()) {
      if (!segment.lock_for_writing()) continue;
      take_new_entries(slot);
      segment.begin_writing();
    }
    // Of two records with one key, the newer segment's counts. So an older one is not added to.
    const bool fits = segment.used_bytes() + size_bytes <= segment.size_bytes();
    if (!segment.is_writer() || (segment.used_bytes() >= full_bytes && !fits)) break;
    return slot;
  }
  return std::nullopt;
}

std::optional<int> DiskCache::grow_for(std::uint64_t group, std::int64_t size_bytes) {
  const std::int64_t capacity_bytes = folder_->capacity_bytes();
  const std::int64_t best_growth_bytes =
      std::clamp(capacity_bytes / kSegmentsPerCache / 8, kLeastGrowthBytes, kMostGrowthBytes);
  while (true) {
    std::optional<int> slot = segment_to_append_to(group, size_bytes);
    const DiskSegment* segment = slot ? slots_[*slot].segment.get() : nullptr;
    const std::int64_t least_bytes =
        size_bytes - (segment != nullptr ? segment->size_bytes() - segment->used_bytes() : 0);
    if (least_bytes <= 0) return appending_[group] = slot.value_or(0);

    const auto contents = folder_->contents();
    if (!contents) {
      note_problem("it cannot be listed: " + errno_text());
      return std::nullopt;
    }
    // Keys take up to a quarter of what their records do.
    const std::int64_t unused_bytes = (capacity_bytes - contents->size_bytes) / 5 * 4;
    const std::int64_t room_bytes = std::min(unused_bytes, folder_->spare_bytes());
    if (room_bytes < least_bytes || (!slot && contents->segments.size() >= kSlots)) {
      if (evict_for(group)) continue;
      if (unused_bytes >= least_bytes && room_bytes < least_bytes) note_problem("the disk is full");
      return std::nullopt;
    }
    if (auto made = slot ? nullptr : DiskSegment::create(folder_->fd(), group)) slot = adopt(made);
    if (!slot ||
        !slots_[*slot].segment->grow(std::clamp(best_growth_bytes, least_bytes, room_bytes))) {
      note_problem("it cannot be written: " + errno_text());
      return std::nullopt;
    }
    const auto grown_bytes =
        static_cast<double>(folder_->contents().value_or(*contents).size_bytes);
    const std::lock_guard lock(mutex_);
    status_->set_size_bytes(grown_bytes);
    return appending_[group] = *slot;
  }
}

bool DiskCache::may_evict(const Slot& slot, std::uint64_t claimant) {
  if (!slot.segment) return false;
  const Group& group = groups_[slot.group];
  if (slot.group == claimant) {
    // An epoch makes up to two attempts for each source, one of them for its index.
    return slot.is_stale() ||
           (group.sources > 0 && group.attempts - slot.attempts > 3 * group.sources);
  }
  const bool is_abandoned =
      group.last_use == Clock::time_point() || Clock::now() - group.last_use > kAbandonedAfter;
  return group.users == 0 && (!groups_[claimant].was_displaced || is_abandoned);
}

bool DiskCache::evict_for(std::uint64_t claimant) {
  // A crash may have left half of a segment's two files.
  const auto contents = folder_->contents().value_or(DiskFolder::Contents());
  for (const std::string& name : contents.segments) {
    if (DiskSegment::open(folder_->fd(), name) || errno != ENOENT) continue;
    DiskSegment::unlink_files(folder_->fd(), name);
    if (!folder_->contents().value_or(contents).segments.contains(name)) return true;
  }
  std::vector<std::pair<std::int64_t, int>> candidates;
  for (int slot = 0; slot < kSlots; ++slot) {
    std::unique_lock lock(mutex_);
    if (!may_evict(slots_[slot], claimant)) continue;
    lock.unlock();
    candidates.emplace_back(slots_[slot].segment->last_use(), slot);
  }
  std::ranges::sort(candidates);
  for (const auto& [last_use, slot] : candidates) {
    if (!slots_[slot].segment->remove(folder_->fd())) continue;
    const std::uint64_t group = slots_[slot].group;
    drop(slot);
    const std::lock_guard lock(mutex_);
    if (group != claimant) groups_[group].was_displaced = true;
    return true;
  }
  return false;
}

}  // namespace stoker::cache
