#pragma once
// What is cached of a file counts only while the file is unchanged. A local disk is asked at each
// visit. A shared file system would get tens of thousands of calls a second from every node, so
// there a recent answer is trusted. docs/cache.md has the promise.

#include <atomic>
#include <chrono>
#include <cstdint>

#include "server/storage/source.h"

namespace stoker::cache {

/// Of a steady clock, modulo 2^32. Only their differences count.
using Ticks = std::chrono::duration<std::uint32_t, std::centi>;
Ticks ticks_now();

/// When a source was last seen to have its version, and how. All zero for a local file.
struct Sighting {
  static Sighting of(const storage::Status& status, Ticks time);

  /// Any thread may renew it, so it is accessed atomically.
  std::uint32_t time = 0;
  std::uint32_t device = 0;
  /// Of the file's size and modification time.
  std::uint32_t digest = 0;

  Ticks last_time() { return Ticks(std::atomic_ref(time).load(std::memory_order_relaxed)); }
  void renew(Ticks now) { std::atomic_ref(time).store(now.count(), std::memory_order_relaxed); }
};

/// One stream's trust in sightings. Thread-safe.
class Freshness {
 public:
  static constexpr Ticks kLongestTrust = std::chrono::minutes(10);
  /// One visit in so many is checked all the same, so that a rewritten dataset is noticed soon.
  static constexpr int kVisitsPerSpotCheck = 64;

  /// It trusts only what is seen after this.
  explicit Freshness(Ticks now = ticks_now()) : since_(now) {}

  /// A sighting must be younger.
  Ticks max_age(Ticks now) const;
  /// Counts as a visit. `limit` is the max_age() of a stream on another daemon.
  bool trusts(Sighting& sighting, const storage::Source& source, std::uint64_t key, Ticks now,
              Ticks limit = kLongestTrust);
  /// Where one file has changed, others may have.
  void note_change(Ticks now) { since_ = now; }

 private:
  std::atomic<Ticks> since_;
  std::atomic<std::uint32_t> visits_ = 0;
};

}  // namespace stoker::cache
