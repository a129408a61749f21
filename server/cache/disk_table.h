#pragma once

#include <bit>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cmath>

#include "server/cache/disk_cache.h"

namespace stoker::cache {

/// Where each key's record is. It is many small sets, so that none takes long to grow or to search.
struct DiskCache::Table {
  static constexpr std::uint32_t kMaxSizeUnits = (1 << 24) - 1;

  /// Small, since there are two for each sample.
  struct Entry {
    Entry(const DiskSegment::Entry& entry, int slot, std::uint32_t time)
        : key_halves(std::bit_cast<decltype(key_halves)>(entry.key)),
          offset_units(entry.place.offset_units),
          size_units(entry.place.size_units),
          slot(slot),
          time(time) {}

    DiskSegment::Place place() const { return {offset_units, size_units}; }

    std::array<std::uint32_t, 2> key_halves;
    std::uint32_t offset_units;
    std::uint32_t size_units : 24;
    std::uint32_t slot : 8;
    /// As in a Sighting.
    mutable std::uint32_t time;
  };

  struct ByKey {
    using is_transparent = void;
    static std::uint64_t key_of(std::uint64_t key) { return key; }
    static std::uint64_t key_of(const Entry& entry) {
      return std::bit_cast<std::uint64_t>(entry.key_halves);
    }
    std::size_t operator()(const auto& entry) const { return key_of(entry); }
    bool operator()(const auto& one, const auto& other) const {
      return key_of(one) == key_of(other);
    }
  };

  using Part = boost::unordered_flat_set<Entry, ByKey, ByKey>;

  /// A set doubles once seven eighths of it are taken.
  static std::size_t entries_within(std::size_t size_bytes) {
    return size_bytes / (sizeof(Entry) + 1) * 7 / 8 / 2;
  }

  std::size_t size_bytes() const {
    std::size_t places = 0;
    for (const Part& part : parts) places += part.bucket_count();
    return places * (sizeof(Entry) + 1);
  }

  /// Null if there is none.
  const Entry* find(std::uint64_t key) {
    const Part& part = part_for(key);
    const auto found = part.find(key);
    return found == part.end() ? nullptr : &*found;
  }
  void erase(std::uint64_t key) { size -= part_for(key).erase(key); }
  void add(const Entry& entry) {
    size += part_for(ByKey::key_of(entry)).insert(entry).second ? 1 : 0;
  }

  /// Their shares are unequal, so that they do not all double at the same moment.
  Part& part_for(std::uint64_t key) {
    const double place = std::log2(1 + static_cast<double>(key >> 40) / (1 << 24));
    return parts[static_cast<std::size_t>(place * static_cast<double>(parts.size()))];
  }

  std::array<Part, 256> parts;
  std::size_t size = 0;
};

}  // namespace stoker::cache
