// Finding, reading and writing. disk_room.cc has what changes the set of segments.

#include "server/cache/disk_cache.h"

#include <spdlog/spdlog.h>
#include <xxhash.h>

#include <algorithm>

#include "common/fail.h"
#include "common/text.h"
#include "proto/status.pb.h"
#include "server/cache/disk_table.h"

namespace stoker::cache {

struct DiskCache::User {
  DiskCache& cache;
  /// The first is the one that it adds to.
  std::vector<std::uint64_t> groups;

  ~User() {
    const std::lock_guard lock(cache.mutex_);
    for (const std::uint64_t name : groups) {
      Group& group = cache.groups_[name];
      group.last_use = Clock::now();
      if (--group.users == 0) cache.mark_segments(name);
    }
  }
};

DiskCache::DiskCache(DiskOptions options, std::size_t max_table_bytes)
    : options_(std::move(options)),
      max_entries_(Table::entries_within(max_table_bytes)),
      table_(std::make_unique<Table>()),
      status_(std::make_unique<proto::DiskCacheStatus>()) {
  status_->set_folder(as_text(DiskFolder::path_for(options_)));
  const std::lock_guard lock(files_mutex_);
  refresh();
}

DiskCache::~DiskCache() = default;

DiskCache::Handle DiskCache::open(const std::string& name, std::int64_t sources) {
  Handle user(new User{*this});  // NOLINT(modernize-make-shared): an aggregate.
  const std::uint64_t hash = XXH3_64bits(name.data(), name.size());
  const std::lock_guard lock(mutex_);
  Group& group = groups_[hash];
  group.sources = std::max(group.sources, std::min(sources, std::int64_t{1} << 60));
  // Those that left it no room may have gone since.
  if (group.users == 0) group.full_until = {};
  use(*user, hash);
  return user;
}

void DiskCache::use(User& user, std::uint64_t group) {
  if (std::ranges::count(user.groups, group) > 0) return;
  user.groups.push_back(group);
  if (++groups_[group].users == 1) mark_segments(group);
}

void DiskCache::mark_segments(std::uint64_t group) {
  for (const Slot& slot : slots_) {
    if (slot.segment && slot.group == group) slot.segment->set_in_use(groups_[group].users > 0);
  }
}

void DiskCache::enter(const DiskSegment::Entry& entry, int slot, std::uint32_t time) {
  if (entry.place.size_units > Table::kMaxSizeUnits) return;
  table_->erase(entry.key);
  if (table_->size < max_entries_) table_->add({entry, slot, time});
}

bool DiskCache::has(std::uint64_t key) const {
  const std::lock_guard lock(mutex_);
  return table_->find(key) != nullptr;
}

std::shared_ptr<DiskCache::Record> DiskCache::read(std::uint64_t key) {
  if (Clock::now() >= next_refresh_.load() && !has(key)) {
    const std::unique_lock files_lock(files_mutex_, std::chrono::milliseconds(50));
    if (files_lock && Clock::now() >= next_refresh_.load()) refresh();
  }
  std::unique_lock lock(mutex_);
  const Table::Entry* found = table_->find(key);
  if (found == nullptr || !slots_[found->slot].segment) return nullptr;
  const Table::Entry entry = *found;
  const auto segment = slots_[entry.slot].segment;
  lock.unlock();

  auto record = std::make_shared<Record>();
  DiskHeader header;
  const bool is_whole = segment->read({key, entry.place()}, header, record->buffer);
  const bool is_damaged = !is_whole && !segment->is_removed();
  lock.lock();
  if (!is_whole) {
    table_->erase(key);
    status_->set_damaged_entries(status_->damaged_entries() + (is_damaged ? 1 : 0));
    return nullptr;
  }
  status_->set_bytes_read(status_->bytes_read() + header.size_bytes);
  record->key = key;
  record->version = header.version;
  record->sighting = {entry.time, header.device, header.digest};
  record->size_bytes = header.size_bytes;
  record->slot = entry.slot;
  return record;
}

void DiskCache::note_hit(const Handle& handle, const Record& record) {
  const std::lock_guard lock(mutex_);
  const Table::Entry* found = table_->find(record.key);
  if (found == nullptr || found->slot != record.slot) return;
  found->time = record.sighting.time;
  Slot& slot = slots_[record.slot];
  if (!slot.segment) return;
  use(*handle, slot.group);
  ++slot.hits;
  slot.attempts = groups_[slot.group].attempts;
}

void DiskCache::note_stale(const Record& record) {
  const std::lock_guard lock(mutex_);
  table_->erase(record.key);
  Slot& slot = slots_[record.slot];
  ++slot.stale_records;
  // So that the file's new content need not wait for its room.
  if (slot.is_stale()) groups_[slot.group].full_until = {};
}

void DiskCache::forget(std::uint64_t key) {
  const std::lock_guard lock(mutex_);
  table_->erase(key);
}

bool DiskCache::may_have_room(const Handle& handle) {
  const std::lock_guard lock(mutex_);
  Group& group = groups_[handle->groups.front()];
  if (Clock::now() >= group.full_until) return true;
  ++group.attempts;
  return false;
}

bool DiskCache::is_filling(const Handle& handle) const {
  const std::lock_guard lock(mutex_);
  return groups_.at(handle->groups.front()).is_filling;
}

bool DiskCache::put(const Handle& handle, std::uint64_t key, std::uint64_t version,
                    const Sighting& sighting, Bytes content) {
  constexpr std::chrono::seconds kFullFor{1};
  const std::uint32_t size_units = DiskSegment::units_for(content.size());
  if (size_units > Table::kMaxSizeUnits || !may_have_room(handle)) return false;
  std::unique_lock lock(mutex_);
  const std::uint64_t name = handle->groups.front();
  Group& group = groups_[name];
  ++group.attempts;
  lock.unlock();

  const auto pause = [&] {
    const std::lock_guard pausing(mutex_);
    group.is_filling = false;
    // One file that is too large says nothing of the room for the others.
    const bool is_oversized = 2.0 * static_cast<double>(content.size()) > status_->capacity_bytes();
    if (!is_oversized || status_->capacity_bytes() == 0) group.full_until = Clock::now() + kFullFor;
    return false;
  };
  std::unique_lock files_lock(files_mutex_);
  // Whatever has held up the thread before this one would hold up each in turn.
  if (!may_have_room(handle)) return false;
  const auto slot = find_room(name, std::int64_t{DiskSegment::kUnitBytes} * size_units);
  if (!slot) return pause();
  const auto segment = slots_[*slot].segment;
  const DiskSegment::Place place = segment->reserve(size_units);
  files_lock.unlock();

  const DiskHeader header{
      .key = key, .version = version, .device = sighting.device, .digest = sighting.digest};
  if (!segment->write(place, header, content)) {
    note_problem("it cannot be written: " + errno_text());
    return pause();
  }
  lock.lock();
  if (slots_[*slot].segment != segment) return false;
  enter({key, place}, *slot, sighting.time);
  slots_[*slot].attempts = group.attempts;
  group.is_filling = true;
  status_->set_bytes_written(status_->bytes_written() + static_cast<double>(content.size()));
  status_->clear_problem();
  return true;
}

void DiskCache::note_problem(const std::string& problem) {
  const std::lock_guard lock(mutex_);
  const std::string text = as_text(problem);
  if (std::exchange(*status_->mutable_problem(), text) == text || Clock::now() < next_warning_)
    return;
  next_warning_ = Clock::now() + std::chrono::minutes(10);
  spdlog::warn("nothing is added to the disk cache {}, since {}", status_->folder(), problem);
}

std::size_t DiskCache::table_bytes() const {
  const std::lock_guard lock(mutex_);
  return table_->size_bytes();
}

void DiskCache::report(proto::DiskCacheStatus& status) const {
  const std::lock_guard lock(mutex_);
  status = *status_;
  status.set_entries(static_cast<double>(table_->size));
}

}  // namespace stoker::cache
