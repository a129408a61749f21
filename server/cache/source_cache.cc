// Finding and reading. source_admission.cc has what is added.

#include "server/cache/source_cache.h"

#include <utility>

#include "server/system/memory_claim.h"

namespace stoker::cache {

using system::Origin;

namespace {

/// The memory of a large one serves the next that is read by the thread that lets it go.
struct ReadFile : storage::FileContent {
  static Buffer& spare() {
    thread_local Buffer buffer;
    return buffer;
  }

  explicit ReadFile(const storage::Source& source) : FileContent(source.read(&spare())) {}
  ReadFile(const ReadFile&) = delete;
  ReadFile& operator=(const ReadFile&) = delete;
  ~ReadFile() {
    buffer.trim();
    if (size_bytes >= kLargeBytes && size_bytes < system::MemoryClaim::kLargeBytes)
      spare() = std::move(buffer);
  }
};

}  // namespace

Item item_for(const Loaded& loaded, std::uint64_t key) {
  return {.key = key,
          .version = loaded.status.version,
          .sighting = Sighting::of(loaded.status, loaded.seen)};
}

Loaded read_directly(const storage::Source& source) {
  const Ticks now = ticks_now();
  const auto file = std::make_shared<ReadFile>(source);
  return {.key = source.key(),
          .status = file->status,
          .seen = now,
          .origin = Origin::kStorage,
          .is_from_client = source.content.has_value(),
          .holder = file,
          .bytes = file->bytes(),
          .size_bytes = file->size_bytes};
}

SourceCache::SourceCache(Cache& cache, Policy policy) : cache_(cache), policy_(std::move(policy)) {
  const auto open = [&](Tier tier, std::uint64_t variant) {
    return tier <= policy_.last_tier ? cache.open(tier, policy_.group, variant) : nullptr;
  };
  indexes_ = open(Tier::kIndex, 0);
  files_ = open(Tier::kBytes, 0);
  borrowed_ = open(Tier::kBorrowed, 0);
  packed_ = open(Tier::kPacked, 0);
  prefixes_ = open(Tier::kPixels, policy_.variants.prefix);
  decoded_ = open(Tier::kPixels, policy_.variants.decoded);
}

template <class Accept>
bool SourceCache::find(std::uint64_t key, PixelDigests digests, const Accept& accept) const {
  const auto offer = [&](const Cache::Handle& tier, std::uint64_t digest, Origin origin) {
    auto item = tier ? cache_.find(tier, key ^ digest) : nullptr;
    // An empty one only tells that the file was not packed.
    if (!item || (origin == Origin::kCachedPacked && item->size_bytes == 0)) return false;
    // While storage takes its time, the cache must be able to free the item.
    const Found found{origin, &tier == &prefixes_, std::exchange(item, nullptr)};
    return accept(found);
  };
  return (digests.prefix != 0 && offer(prefixes_, digests.prefix, Origin::kCachedPixels)) ||
         (digests.decoded != 0 && offer(decoded_, digests.decoded, Origin::kCachedPixels)) ||
         (digests.takes_packed && offer(packed_, 0, Origin::kCachedPacked)) ||
         offer(files_, 0, Origin::kCachedFile) ||
         (!owns(key) && offer(borrowed_, 0, Origin::kCachedFile));
}

std::shared_ptr<const Item> SourceCache::if_current(const std::weak_ptr<const Item>& found,
                                                    const storage::Source& source, Ticks max_age,
                                                    Loaded& loaded) const {
  const Ticks now = ticks_now();
  if (loaded.status.kind == storage::Kind::kMissing) {
    auto item = found.lock();
    if (!item) return nullptr;
    if (freshness_.trusts(item->sighting, source, loaded.key, now, max_age)) {
      const storage::Identity known = source.identity.value_or(storage::Identity{item->size_bytes});
      loaded.status = {storage::Kind::kFile, known, item->version, item->sighting.device, true};
      loaded.seen = item->sighting.last_time();
      loaded.is_trusted = true;
      return item;
    }
    item.reset();
    loaded.status = source.status();
    loaded.seen = now;
  }
  auto item = found.lock();
  if (!item) return nullptr;
  if (item->version != loaded.status.version) {
    freshness_.note_change(ticks_now());
    cache_.forget(*item);
    return nullptr;
  }
  if (loaded.status.is_shared) item->sighting.renew(loaded.seen);
  return item;
}

Loaded SourceCache::load(const storage::Source& source, PixelDigests digests, Ticks max_age) const {
  Loaded loaded{.key = source.key(), .digests = digests};
  const auto accept = [&](const Found& found) {
    const auto item = if_current(found.item, source, max_age, loaded);
    if (!item) return false;
    loaded.origin = found.origin;
    loaded.holder = item;
    loaded.has_prefix = found.has_prefix;
    if (found.origin == Origin::kCachedPixels) loaded.pixels = item.get();
    if (found.origin == Origin::kCachedPacked) loaded.packed = item->bytes();
    if (found.origin == Origin::kCachedFile) loaded.bytes = item->bytes();
    return true;
  };
  if (find(loaded.key, digests, accept)) return loaded;

  const bool keeps_file = !source.content && keeps_file_at_once(loaded.key);
  const auto turn = keeps_file ? cache_.take_turn(loaded.key) : nullptr;
  // Another thread may have read it meanwhile.
  loaded.status = {};
  if (keeps_file && find(loaded.key, {}, accept)) return loaded;
  loaded = read(source);
  loaded.digests = digests;
  if (keeps_file) put_file(loaded);
  return loaded;
}

Loaded SourceCache::read(const storage::Source& source) const {
  const auto waited_before = system::thread_stats.storage_wait;
  Loaded loaded = read_directly(source);
  if (prefixes_)
    plan().note_read(system::thread_stats.storage_wait - waited_before, loaded.status.is_shared);
  return loaded;
}

bool SourceCache::is_worth_borrowing(const storage::Source& source, PixelDigests digests) const {
  if (source.content) return false;
  const std::uint64_t key = source.key();
  return !owns(key) && !find(key, digests, [](const Found&) { return true; });
}

Loaded SourceCache::lend(const storage::Source& source, bool with_file, Ticks max_age) const {
  const std::uint64_t key = source.key();
  Loaded loaded;
  try {
    if (with_file && (cache_.find(files_, key) || !cache_.is_full(files_))) {
      loaded = load(source, {}, max_age);
    }
  } catch (const std::exception&) {
    return {};
  }
  if (const auto index = find_index(key)) {
    loaded.index_digest = index->version;
    loaded.index_marks = text_of(index->bytes());
  }
  return loaded;
}

std::shared_ptr<const Item> SourceCache::find_index(std::uint64_t key) const {
  return indexes_ ? cache_.find(indexes_, key) : nullptr;
}

void SourceCache::put_index(std::uint64_t key, std::uint64_t digest, Bytes marks) const {
  cache_.put(indexes_, {key, digest}, marks);
}

}  // namespace stoker::cache
