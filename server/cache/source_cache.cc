#include "server/cache/source_cache.h"

#include <utility>

#include "server/codec/jpeg/seek_index.h"

namespace stoker::cache {
namespace {

using storage::kNoVersion;
using system::Origin;

Loaded from_cached_file(const std::shared_ptr<const Item>& file, const storage::Status& status) {
  return {.key = file->key,
          .status = status,
          .origin = system::Origin::kCachedFile,
          .holder = file,
          .bytes = file->bytes()};
}

}  // namespace

void Loaded::let_go_of_cache() {
  if (origin == system::Origin::kCachedPixels || origin == system::Origin::kCachedFile) {
    unheld = std::exchange(holder, nullptr);
  }
}

Loaded read_directly(const storage::Source& source) {
  const auto file = std::make_shared<storage::FileContent>(source.read());
  return {.key = source.key(),
          .status = file->status,
          .origin = system::Origin::kStorage,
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
  prefixes_ = open(Tier::kPixels, policy_.variants.prefix);
  decoded_ = open(Tier::kPixels, policy_.variants.decoded);
}

std::shared_ptr<const Item> SourceCache::find_pixels(std::uint64_t key, PixelDigests digests,
                                                     bool is_prefix) const {
  const std::uint64_t digest = is_prefix ? digests.prefix : digests.decoded;
  if (!decoded_ || digest == 0) return nullptr;
  return cache_.find(is_prefix ? prefixes_ : decoded_, key ^ digest);
}

Loaded SourceCache::load(const storage::Source& source, PixelDigests digests) const {
  const std::uint64_t key = source.key();
  std::optional<storage::Status> status;
  // While storage takes its time, the cache must be able to free the item.
  const auto if_current = [&](const std::weak_ptr<const Item>& found) {
    if (!found.expired() && !status) status = source.status();
    const auto item = found.lock();
    return item && item->version == status->version ? item : nullptr;
  };
  for (const bool is_prefix : {true, false}) {
    const std::weak_ptr found = find_pixels(key, digests, is_prefix);
    if (const auto item = if_current(found)) {
      return {.key = key,
              .digests = digests,
              .status = *status,
              .origin = system::Origin::kCachedPixels,
              .holder = item,
              .pixels = item.get(),
              .has_prefix = is_prefix};
    }
  }
  // Bytes that a client hands over at each visit would gain nothing.
  const bool caches_file = files_ && !source.content;
  const std::weak_ptr found = caches_file ? cache_.find(files_, key) : nullptr;
  const auto file = if_current(found);
  Loaded loaded = file                       ? from_cached_file(file, *status)
                  : caches_file && owns(key) ? read_and_add(source, key)
                                             : read_directly(source);
  loaded.digests = digests;
  return loaded;
}

Loaded SourceCache::read_and_add(const storage::Source& source, std::uint64_t key) const {
  const auto turn = cache_.take_turn(key);
  if (const auto file = cache_.find(files_, key)) {
    const storage::Status status = source.status();
    if (file->version == status.version) return from_cached_file(file, status);
  }
  Loaded loaded = read_directly(source);
  if (loaded.status.version != storage::kNoVersion) {
    cache_.put(files_, key, loaded.status.version, loaded.bytes);
  }
  return loaded;
}

bool SourceCache::is_worth_borrowing(const storage::Source& source, PixelDigests digests) const {
  if (source.content) return false;
  const std::uint64_t key = source.key();
  return !owns(key) && !find_pixels(key, digests, true) && !find_pixels(key, digests, false);
}

Loaded SourceCache::lend(const storage::Source& source, bool with_file) const {
  const std::uint64_t key = source.key();
  Loaded loaded;
  try {
    if (with_file && (cache_.find(files_, key) || !cache_.is_full(files_)))
      loaded = load(source, {});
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
  cache_.put(indexes_, key, digest, marks);
}

SourceCache::PixelRoom SourceCache::reserve_pixels(const Loaded& loaded, bool is_prefix,
                                                   const PixelHeader& header) const {
  const std::uint64_t digest = is_prefix ? loaded.digests.prefix : loaded.digests.decoded;
  const Cache::Handle& handle = is_prefix ? prefixes_ : decoded_;
  if (!handle || digest == 0 || policy_.visited_samples <= 0 ||
      loaded.status.version == storage::kNoVersion) {
    return {};
  }
  const std::uint64_t key = loaded.key ^ digest;
  const std::size_t file_bytes = loaded.bytes.size() / policy_.daemons;
  auto item = cache_.reserve(
      handle, {key, loaded.status.version, header.item_bytes()},
      {policy_.visited_samples, file_bytes + file_bytes / codec::jpeg::kFileBytesPerIndexByte});
  const bool is_taken = !item && cache_.has_room_for(handle, key);
  return {std::move(item), is_taken};
}

}  // namespace stoker::cache
