#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace stoker::system {

/// The CPUs in this process's affinity mask, or fewer under a cgroup's quota.
int usable_cpus(const std::filesystem::path& root = "/");

/// Its part of those, where the launcher started several tasks on this host.
int cpus_of_this_process();

/// How many more threads the cgroups and `ulimit -u` allow.
int thread_room(const std::filesystem::path& root = "/");

struct MemoryRoom {
  std::size_t limit_bytes = 0;
  /// The page cache counts as available.
  std::size_t available_bytes = 0;

  /// What the cache leaves free, for the trainers to grow into.
  std::size_t margin_bytes() const { return std::min(limit_bytes / 8, std::size_t{8} << 30); }
  /// Negative if the margin is eaten into.
  std::int64_t spare_bytes() const {
    return static_cast<std::int64_t>(available_bytes - margin_bytes());
  }
};

/// Reads the tightest of the machine's memory and the limits of the cgroups that hold this process.
/// It finds the limits once, so that a reading is cheap.
class MemoryGauge {
 public:
  /// `root` is where /proc and /sys are found.
  explicit MemoryGauge(const std::filesystem::path& root = "/");

  MemoryRoom read() const;
  /// The private memory of this user's daemons under the lowest limit, which bounds their caches.
  std::size_t daemons_bytes() const;

 private:
  struct Cgroup {
    std::size_t limit_bytes;
    std::filesystem::path usage;
    std::filesystem::path statistics;
    std::string key_prefix;
  };

  std::filesystem::path machine_;
  std::vector<Cgroup> cgroups_;
};

inline MemoryRoom memory_room(const std::filesystem::path& root = "/") {
  return MemoryGauge(root).read();
}

/// The job's memory on this node, or 0. Some clusters enforce it by killing, not by a cgroup.
std::size_t slurm_allocation_bytes();

/// A quarter of what is available within the Slurm allocation, shared among this host's tasks.
std::size_t default_cache_bytes(const std::filesystem::path& root = "/");

}  // namespace stoker::system
