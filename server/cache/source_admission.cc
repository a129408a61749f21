// What a SourceCache adds, and when. room_plan.h has the reasons for the forms.

#include <cmath>

#include "server/cache/source_cache.h"
#include "server/codec/jpeg/seek_index.h"

namespace stoker::cache {
namespace {

/// With its index and its header, a file then takes at most 2.2 times its size.
constexpr double kMaxPackingRatio = 2.15;

std::size_t max_packed_bytes(const Loaded& loaded) {
  return static_cast<std::size_t>(kMaxPackingRatio * static_cast<double>(loaded.bytes.size()));
}

}  // namespace

bool SourceCache::keeps_file_at_once() const {
  if (policy_.daemons > 1 || !packed_) return true;
  return keeps_pixels() && plan().keeps_files(situation(0));
}

void SourceCache::put_file(const Loaded& loaded) const {
  const Cache::Handle& tier = files_for(loaded);
  if (tier && !loaded.is_from_cache() && !loaded.is_from_client &&
      loaded.status.version != storage::kNoVersion) {
    cache_.put(tier, item_for(loaded, loaded.key), loaded.bytes);
  }
}

RoomPlan& SourceCache::plan() const { return Cache::plan_of(prefixes_ ? prefixes_ : files_); }

RoomPlan::Situation SourceCache::situation(std::size_t file_bytes) const {
  constexpr double kMostSlackBytes = 64e6;
  const auto sources = static_cast<double>(std::max<std::int64_t>(policy_.visited_samples, 1));
  const auto room_bytes = static_cast<double>(prefixes_ ? cache_.room_bytes(prefixes_, decoded_)
                                                        : cache_.room_bytes(files_, files_));
  const double lent_share = policy_.daemons > 1 ? 1.0 / policy_.daemons : 0;
  // A hash gives some daemons more files than others.
  const double most_lent_share = lent_share + 5 * std::sqrt(lent_share / sources);
  const double known_bytes = plan().mean_file_bytes();
  const double beside = (known_bytes > 0 ? known_bytes : static_cast<double>(file_bytes)) *
                        (most_lent_share + 1.0 / codec::jpeg::kFileBytesPerIndexByte);
  return {room_bytes / sources - beside, 1 - lent_share, policy_.daemons > 1, sources,
          std::min(room_bytes / 8, kMostSlackBytes) / sources};
}

bool SourceCache::can_pack(const Loaded& loaded) const {
  if (!packed_ || !loaded.digests.takes_packed) return false;
  const auto known = cache_.find(packed_, loaded.key);
  return !known || known->version != loaded.status.version;
}

/// Two visits of one source may both have read its file.
bool SourceCache::was_packed_meanwhile(const Loaded& loaded) const {
  if (!packed_ || !loaded.digests.takes_packed) return false;
  const auto known = cache_.find(packed_, loaded.key);
  return known && known->version == loaded.status.version && known->size_bytes > 0;
}

bool SourceCache::has_room_to_pack(const Loaded& loaded) const {
  return cache_.would_admit(packed_, max_packed_bytes(loaded));
}

/// Filling decodes the whole image, so a first visit leaves it to the second unless that is cheap.
bool SourceCache::is_time_to_fill(const Loaded& loaded, const RoomPlan::Choice& choice) const {
  return system::thread_stats.has_time_to_spare || choice.is_small ||
         (choice.are_reads_costly && !choice.keeps_file) ||
         cache_.is_known_whole(loaded.key, loaded.status.version);
}

SourceCache::Addition SourceCache::admit(const Loaded& loaded, bool is_jpeg,
                                         const PixelHeader& decoded,
                                         const PixelHeader* prefix) const {
  // Without digests, it was read past the cache.
  if (!files_ || loaded.digests.decoded == 0 || loaded.status.version == storage::kNoVersion)
    return {};
  if (loaded.pixels != nullptr && prefix == nullptr) return {};
  const bool has_file = loaded.pixels == nullptr && loaded.packed.empty();
  const bool is_packable = has_file && is_jpeg && can_pack(loaded);
  if (!keeps_pixels()) {
    if (!has_file || was_packed_meanwhile(loaded)) return {};
    const bool is_kept =
        policy_.daemons == 1 || plan().keeps_borrowed(loaded.key, loaded.bytes.size(),
                                                      is_packable ? Form::kPacked : Form::kFile,
                                                      situation(loaded.bytes.size()));
    if (!is_kept) return {};
    if (!is_packable) put_file(loaded);
    return {.packs = is_packable && has_room_to_pack(loaded)};
  }

  const RoomPlan::Situation room = situation(loaded.bytes.size());
  // The result of the fixed operations saves the most time, but the decoded image may be smaller.
  const bool is_prefix =
      prefix != nullptr && loaded.digests.prefix != 0 &&
      (prefix->item_bytes() <= decoded.item_bytes() ||
       prefix->item_bytes() + static_cast<double>(loaded.bytes.size()) <= room.room_bytes);
  const PixelHeader& header = is_prefix ? *prefix : decoded;
  const RoomPlan::Choice choice =
      plan().choose(loaded.key, {loaded.bytes.size(), is_packable, header.item_bytes()}, room);
  if (has_file && (choice.keeps_file || choice.form == Form::kFile)) put_file(loaded);
  if (choice.form <= Form::kFile || !is_time_to_fill(loaded, choice)) return {};

  if (has_file ? choice.form == Form::kPixels : choice.has_room_for_all) {
    const Cache::Handle& tier = is_prefix ? prefixes_ : decoded_;
    Item item =
        item_for(loaded, loaded.key ^ (is_prefix ? loaded.digests.prefix : loaded.digests.decoded));
    item.size_bytes = header.item_bytes();
    if (auto pixels = cache_.reserve(tier, item)) return {std::move(pixels), is_prefix};
    // Another stream has come first.
    if (cache_.has_item(tier, item.key)) return {};
  }
  if (!choice.skips_packing && has_room_to_pack(loaded)) return {.packs = true};
  if (has_file && choice.are_reads_costly && loaded.bytes.size() < header.item_bytes())
    put_file(loaded);
  return {};
}

void SourceCache::put_packed(const Loaded& loaded, Bytes packed, bool is_slow_to_decode) const {
  if (!packed.empty()) {
    plan().note_packing(loaded.bytes.size(), packed.size());
  }
  // A file that would grow so much has few codes, which take little time.
  if (packed.size() > max_packed_bytes(loaded) && !is_slow_to_decode) packed = {};
  cache_.put(packed_, item_for(loaded, loaded.key), packed);
  if (!cache_.has_item(packed_, loaded.key)) {
    cache_.put(packed_, item_for(loaded, loaded.key), {});
  }
  if (packed.empty()) put_file(loaded);
}

}  // namespace stoker::cache
