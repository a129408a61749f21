#pragma once
// Like the cache in memory, this admits until it is full, and then makes room only at the cost of
// datasets that nobody reads. A dataset also gives up those of its own segments whose files have
// mostly changed, and those that a few epochs have had no use for.
//
// `files_mutex_` orders all that changes files, and may be held for long. `mutex_` guards the table
// and the counters, and is never held while the disk is waited for. The first is taken first.

#include <array>
#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>

#include "server/cache/disk_folder.h"
#include "server/cache/disk_segment.h"
#include "server/cache/freshness.h"

namespace stoker::cache {

/// Bytes by key on the node's disk, which outlast the daemon. Whatever goes wrong with the disk
/// only makes for misses. Thread-safe.
class DiskCache {
 public:
  struct User;
  /// While it lives, the dataset that it adds to, and those in which it has found something, keep
  /// their room. It must not outlast the cache.
  using Handle = std::shared_ptr<User>;

  struct Record {
    std::uint64_t key = 0;
    std::uint64_t version = 0;
    /// Its time is 0 unless this daemon has seen the source.
    Sighting sighting;
    Buffer buffer;
    std::size_t size_bytes = 0;
    int slot = 0;

    Bytes bytes() const { return {buffer.data(), size_bytes}; }
  };

  /// Reads the keys of what is there. Its table takes at most so much memory.
  DiskCache(DiskOptions options, std::size_t max_table_bytes);
  ~DiskCache();

  /// `name` is a dataset's, of which this node reads at most so many sources in an epoch, or 0 if
  /// that is not known.
  Handle open(const std::string& name, std::int64_t sources);

  /// Without asking the disk.
  bool has(std::uint64_t key) const;
  /// Null if it is missing or damaged.
  std::shared_ptr<Record> read(std::uint64_t key);
  /// The record has turned out to be of the source's present version.
  void note_hit(const Handle& handle, const Record& record);
  /// The record has turned out to be of another version.
  void note_stale(const Record& record);
  void forget(std::uint64_t key);

  /// False for a while after a put() has found no room. It counts as an attempt.
  bool may_have_room(const Handle& handle);
  /// Whether the last put() has found room.
  bool is_filling(const Handle& handle) const;
  bool put(const Handle& handle, std::uint64_t key, std::uint64_t version, const Sighting& sighting,
           Bytes content);

  std::size_t table_bytes() const;
  void report(proto::DiskCacheStatus& status) const;

 private:
  using Clock = std::chrono::steady_clock;
  struct Table;
  static constexpr int kSlots = 256;

  struct Group {
    int users = 0;
    std::int64_t sources = 0;
    /// Attempts to add to it, whether there was room or not.
    std::int64_t attempts = 0;
    bool is_filling = false;
    Clock::time_point full_until;
    Clock::time_point last_use;
    /// If it could take its room back at once, two datasets would take turns.
    bool was_displaced = false;
  };
  struct Slot {
    std::shared_ptr<DiskSegment> segment;
    std::uint64_t group = 0;
    /// Its group's `attempts` when it was last read or written.
    std::int64_t attempts = 0;
    std::int64_t hits = 0;
    std::int64_t stale_records = 0;

    bool is_stale() const { return stale_records > 3 && stale_records > hits; }
  };

  /// These need mutex_.
  void use(User& user, std::uint64_t group);
  void mark_segments(std::uint64_t group);
  void enter(const DiskSegment::Entry& entry, int slot, std::uint32_t time);
  bool may_evict(const Slot& slot, std::uint64_t claimant);

  /// These need files_mutex_, and the last three the folder's lock too.
  void refresh();
  void read_folder();
  void take_new_entries(int slot);
  std::optional<int> adopt(std::shared_ptr<DiskSegment> segment);
  void drop(int slot);
  std::optional<int> find_room(std::uint64_t group, std::int64_t size_bytes);
  std::optional<int> segment_to_append_to(std::uint64_t group, std::int64_t size_bytes);
  std::optional<int> grow_for(std::uint64_t group, std::int64_t size_bytes);
  bool evict_for(std::uint64_t claimant);

  void note_problem(const std::string& problem);

  const DiskOptions options_;
  const std::size_t max_entries_;

  std::timed_mutex files_mutex_;
  /// Guarded by files_mutex_. There is no folder while it cannot be used.
  std::optional<DiskFolder> folder_;
  std::map<std::uint64_t, int> appending_;
  std::atomic<Clock::time_point> next_refresh_;

  mutable std::mutex mutex_;
  /// All guarded by mutex_. A slot's segment changes only under both.
  std::array<Slot, kSlots> slots_;
  std::map<std::uint64_t, Group> groups_;
  Clock::time_point next_warning_;
  std::unique_ptr<Table> table_;
  std::unique_ptr<proto::DiskCacheStatus> status_;
};

}  // namespace stoker::cache
