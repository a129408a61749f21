// Finding and reading. source_admission.cc has what is added, and source_disk.cc the disk tier.

#include "server/cache/source_cache.h"

#include <algorithm>
#include <utility>

#include "server/system/memory_claim.h"

namespace stoker::cache {

using system::Origin;

namespace {

/// A large file's buffer is reused for the next read of the thread that destroys this.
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

/// The aligned block of the slice's file that has the byte at that offset.
storage::Source block_of(const storage::Source& slice, std::int64_t offset_bytes) {
  const std::int64_t start = offset_bytes - offset_bytes % std::int64_t{storage::kBlockBytes};
  const std::size_t rest_bytes = slice.file->size_bytes() - start;
  auto block =
      storage::Source::range_of(slice.file, {start, std::min(storage::kBlockBytes, rest_bytes)});
  block.placement = slice.placement;
  return block;
}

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
  if (files_ && cache.disk() != nullptr) {
    on_disk_ = cache.disk()->open(policy_.group + '\0' + std::to_string(policy_.disk_variant),
                                  policy_.own_sources);
  }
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
         (policy_.daemons > 1 && offer(borrowed_, 0, Origin::kCachedFile));
}

bool SourceCache::trusts(Sighting& sighting, std::uint64_t version, std::size_t size_bytes,
                         const storage::Source& source, Ticks max_age, Loaded& loaded) const {
  if (!freshness_.trusts(sighting, source, loaded.key, ticks_now(), max_age)) return false;
  const storage::Identity known =
      source.identity.value_or(storage::Identity{static_cast<std::int64_t>(size_bytes)});
  loaded.status = {storage::Kind::kFile, known, version, sighting.device, true};
  loaded.seen = sighting.last_time();
  loaded.is_trusted = true;
  return true;
}

std::shared_ptr<const Item> SourceCache::if_current(const std::weak_ptr<const Item>& found,
                                                    const storage::Source& source, Ticks max_age,
                                                    Loaded& loaded) const {
  if (loaded.status.kind == storage::Kind::kMissing) {
    auto item = found.lock();
    if (!item) return nullptr;
    if (trusts(item->sighting, item->version, item->size_bytes, source, max_age, loaded))
      return item;
    item.reset();
    loaded.seen = ticks_now();
    loaded.status = source.status();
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
  return load_whole(source, digests, max_age, false);
}

Loaded SourceCache::load_plain(const storage::Source& source, Ticks max_age) const {
  return source.is_slice ? load_slice(source, max_age) : load_whole(source, {}, max_age, true);
}

Loaded SourceCache::load_whole(const storage::Source& source, PixelDigests digests, Ticks max_age,
                               bool is_plain) const {
  Loaded loaded{.key = source.key(), .digests = digests};
  loaded.is_anothers = is_anothers(source, loaded.key);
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

  const bool is_own = files_ && !source.content && !loaded.is_anothers;
  const bool keeps_file = is_own && (is_plain || keeps_file_at_once());
  const auto waited_before = system::thread_stats.storage_wait;
  bool is_on_disk = !source.content && load_from_disk(source, max_age, loaded);
  std::shared_ptr<void> turn;
  if (!is_on_disk && (keeps_file || (is_own && on_disk_))) {
    turn = cache_.take_turn(loaded.key);
    // Another thread may have read it meanwhile.
    loaded.status = {};
    if (find(loaded.key, {}, accept)) return loaded;
    is_on_disk = load_from_disk(source, max_age, loaded);
  }
  auto waited = system::thread_stats.storage_wait - waited_before;
  if (!is_on_disk) {
    const bool was_anothers = loaded.is_anothers;
    loaded = read_directly(source);
    loaded.digests = digests;
    loaded.is_anothers = was_anothers;
    is_on_disk = is_own && put_on_disk(loaded);
    // What counts for the plan is what the next read will cost.
    if (!is_on_disk) waited = system::thread_stats.storage_wait - waited_before;
  }
  if (prefixes_ && !is_plain) plan().note_read(waited, loaded.status.is_shared && !is_on_disk);
  if (keeps_file) put_file(loaded);
  return loaded;
}

Loaded SourceCache::load_slice(const storage::Source& source, Ticks max_age) const {
  const auto [offset_bytes, size_bytes] = *source.range;
  const bool is_own = !is_anothers(source, 0);
  if (!files_ || !(has(source, {}) || (is_own && has_room(storage::kBlockBytes))) ||
      source.file->version() == storage::kNoVersion) {
    return read_directly(source);
  }
  const auto copy = std::make_shared<Buffer>();
  Loaded loaded{.key = source.key(),
                .status = source.status(),
                .seen = ticks_now(),
                .holder = copy,
                .bytes = {copy->resize(size_bytes), size_bytes},
                .size_bytes = size_bytes};
  for (std::size_t done = 0; done < size_bytes;) {
    const std::int64_t at = offset_bytes + static_cast<std::int64_t>(done);
    const storage::Source block = block_of(source, at);
    const Loaded whole = load_whole(block, {}, max_age, true);
    const Bytes rest = whole.bytes.subspan(at - block.range->offset_bytes);
    const Bytes part = rest.first(std::min(rest.size(), size_bytes - done));
    std::ranges::copy(part, copy->data() + done);
    done += part.size();
    loaded.origin = std::max(loaded.origin, whole.origin);
  }
  return loaded;
}

bool SourceCache::has_room(std::size_t size_bytes) const {
  return (on_disk_ && cache_.disk()->may_have_room(on_disk_)) ||
         (files_ && cache_.would_admit(files_, size_bytes));
}

bool SourceCache::has(const storage::Source& source, PixelDigests digests) const {
  const auto has_key = [&](std::uint64_t key) {
    return find(key, digests, [](const Found&) { return true; }) ||
           (on_disk_ && cache_.disk()->has(key));
  };
  if (!source.is_slice) return has_key(source.key());
  const std::int64_t first = source.range->offset_bytes;
  const std::int64_t last =
      first + std::max(static_cast<std::int64_t>(source.range->size_bytes), 1L) - 1;
  return has_key(block_of(source, first).key()) && has_key(block_of(source, last).key());
}

bool SourceCache::is_worth_borrowing(const storage::Source& source, PixelDigests digests) const {
  return policy_.daemons > 1 && !source.content && is_anothers(source, source.key()) &&
         !has(source, digests);
}

Loaded SourceCache::lend(const storage::Source& source, bool with_file, Ticks max_age) const {
  Loaded loaded;
  try {
    if (with_file && (has(source, {}) || !cache_.is_full(files_) ||
                      (on_disk_ && cache_.disk()->may_have_room(on_disk_)))) {
      loaded = source.is_slice ? load_slice(source, max_age) : load(source, {}, max_age);
    }
  } catch (const std::exception&) {
    return {};
  }
  if (const auto index = find_index(source.key())) {
    loaded.index_digest = index->version;
    loaded.index_marks = text_of(index->bytes());
  }
  return loaded;
}

std::shared_ptr<const Item> SourceCache::find_index(std::uint64_t key) const {
  return indexes_ ? cache_.find(indexes_, key) : nullptr;
}

}  // namespace stoker::cache
