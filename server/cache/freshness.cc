#include "server/cache/freshness.h"

#include <xxhash.h>

#include <algorithm>
#include <array>

namespace stoker::cache {
namespace {

std::uint32_t digest_of(const storage::Identity& identity) {
  const std::array facts{identity.size_bytes, identity.modified_nanoseconds};
  return XXH3_64bits(facts.data(), sizeof facts);
}

}  // namespace

Ticks ticks_now() {
  const auto ticks = std::chrono::duration_cast<std::chrono::duration<std::int64_t, Ticks::period>>(
      std::chrono::steady_clock::now().time_since_epoch());
  return Ticks(static_cast<std::uint32_t>(ticks.count()));
}

Sighting Sighting::of(const storage::Status& status, Ticks time) {
  if (!status.is_shared) return {};
  return {time.count(), static_cast<std::uint32_t>(status.device), digest_of(status.identity)};
}

Ticks Freshness::max_age(Ticks now) const {
  // Another thread may have noted a change since that time was taken.
  const auto trusted = static_cast<std::int32_t>((now - since_.load()).count());
  return std::min(Ticks(std::max(trusted, 0)), kLongestTrust);
}

bool Freshness::trusts(Sighting& sighting, const storage::Source& source, std::uint64_t key,
                       Ticks now, Ticks limit) {
  // An open file's version is known without asking storage.
  if (sighting.device == 0 || source.file) return false;
  if (source.identity && digest_of(*source.identity) != sighting.digest) return false;
  // Files that were read in one epoch must not all be due in one.
  const Ticks own = kLongestTrust - Ticks((key >> 32) % (kLongestTrust.count() / 2));
  return now - sighting.last_time() < std::min({own, limit, max_age(now)}) &&
         ++visits_ % kVisitsPerSpotCheck != 0;
}

}  // namespace stoker::cache
