// What a SourceCache finds in the disk cache, and adds to it.

#include "server/cache/source_cache.h"
#include "server/storage/call_timer.h"

namespace stoker::cache {
namespace {

/// Part of the disk cache's format.
std::uint64_t index_key_of(std::uint64_t key) { return ~key; }

/// So that waits for the disk get reads going ahead, and are blamed on storage.
std::shared_ptr<DiskCache::Record> timed_read(DiskCache& disk, std::uint64_t key) {
  static const auto* const name = new std::string("the disk cache");
  const storage::CallTimer timer(*name);
  return disk.read(key);
}

}  // namespace

bool SourceCache::load_from_disk(const storage::Source& source, Ticks max_age,
                                 Loaded& loaded) const {
  const auto record = on_disk_ ? timed_read(*cache_.disk(), loaded.key) : nullptr;
  if (!record) return false;
  Sighting& sighting = record->sighting;
  if (loaded.status.kind == storage::Kind::kMissing &&
      (sighting.time == 0 ||
       !trusts(sighting, record->version, record->size_bytes, source, max_age, loaded))) {
    loaded.seen = ticks_now();
    loaded.status = source.status();
  }
  if (record->version != loaded.status.version) {
    // An earlier job's entry says nothing of whether files are changing now.
    if (sighting.time != 0) freshness_.note_change(ticks_now());
    cache_.disk()->note_stale(*record);
    return false;
  }
  sighting.renew(loaded.seen);
  cache_.disk()->note_hit(on_disk_, *record);
  loaded.origin = system::Origin::kDisk;
  loaded.holder = record;
  loaded.bytes = record->bytes();
  loaded.size_bytes = record->size_bytes;
  load_index_from_disk(loaded);
  return true;
}

void SourceCache::load_index_from_disk(Loaded& loaded) const {
  DiskCache& disk = *cache_.disk();
  const std::uint64_t key = index_key_of(loaded.key);
  if (!disk.has(key) || find_index(loaded.key)) return;
  const auto record = timed_read(disk, key);
  if (!record) return;
  disk.note_hit(on_disk_, *record);
  // Whoever decodes checks that it is of these very bytes.
  loaded.index_digest = record->version;
  loaded.index_marks = text_of(record->bytes());
  cache_.put(indexes_, {loaded.key, record->version}, record->bytes());
}

bool SourceCache::put_on_disk(const Loaded& loaded) const {
  if (!on_disk_ || loaded.status.version == storage::kNoVersion) return false;
  // Any index that is there was made from other bytes, or at a time when these found no room.
  cache_.disk()->forget(index_key_of(loaded.key));
  if (!cache_.disk()->put(on_disk_, loaded.key, loaded.status.version,
                          Sighting::of(loaded.status, loaded.seen), loaded.bytes)) {
    return false;
  }
  if (const auto index = find_index(loaded.key))
    cache_.disk()->put(on_disk_, index_key_of(loaded.key), index->version, {}, index->bytes());
  return true;
}

void SourceCache::put_index(std::uint64_t key, std::uint64_t digest, Bytes marks) const {
  cache_.put(indexes_, {key, digest}, marks);
  if (on_disk_ && cache_.disk()->has(key))
    cache_.disk()->put(on_disk_, index_key_of(key), digest, {}, marks);
}

void SourceCache::keep(const storage::Source& source, Bytes content) const {
  const Loaded loaded{.key = source.key(),
                      .status = source.status(),
                      .seen = ticks_now(),
                      .origin = system::Origin::kStorage,
                      .bytes = content};
  // The index may have been lost, and the samples not.
  const auto known = on_disk_ ? cache_.disk()->read(loaded.key) : nullptr;
  if (known && known->version == loaded.status.version) return;
  if (!put_on_disk(loaded)) put_file(loaded);
}

}  // namespace stoker::cache
