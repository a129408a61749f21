#include "server/system/resources.h"

#include <fmt/format.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <tuple>
#include <vector>

#include "common/environment.h"
#include "common/launcher.h"

namespace stoker::system {
namespace {

namespace fs = std::filesystem;

/// Nothing for a missing file, and for the ways to say "no limit": "max" and -1.
std::optional<std::size_t> read_number(const fs::path& path, int words_before = 0) {
  std::ifstream file(path);
  for (std::string word; words_before > 0; --words_before) file >> word;
  std::int64_t number = -1;
  if (!(file >> number) || number < 0) return std::nullopt;
  return number;
}

std::string read_all(const fs::path& path) {
  std::ostringstream text;
  text << '\n' << std::ifstream(path).rdbuf();
  return text.str();
}

/// The number after the word that starts a line of what read_all() gave.
std::optional<std::size_t> field_in(const std::string& text, const std::string& key) {
  for (std::size_t at = text.find('\n' + key); at != std::string::npos;
       at = text.find('\n' + key, at + 1)) {
    const char* rest = text.c_str() + at + 1 + key.size();
    if (*rest == ' ' || *rest == '\t') return std::strtoull(rest, nullptr, 10);
  }
  return std::nullopt;
}

/// Adds up a field of /proc/PID/status over those of this user's processes that count.
template <class Counts>
std::size_t sum_over_processes(const std::string& key, const Counts& counts) {
  std::size_t sum = 0;
  std::error_code error;
  for (fs::directory_iterator entry("/proc", error), end; entry != end; entry.increment(error)) {
    if (std::isdigit(entry->path().filename().c_str()[0]) == 0) continue;
    const std::string status = read_all(entry->path() / "status");
    if (field_in(status, "Uid:") == getuid() && counts(entry->path(), status)) {
      sum += field_in(status, key).value_or(0);
    }
  }
  return sum;
}

/// A process's cgroups of both versions, and all above them.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller,
                                     const fs::path& process = "proc/self") {
  std::vector<fs::path> folders;
  std::ifstream file(root / process / "cgroup");
  for (std::string id, names, path;
       std::getline(file, id, ':') && std::getline(file, names, ':') && std::getline(file, path);) {
    const bool unified = names.empty();
    if (!unified && ("," + names + ",").find("," + controller + ",") == std::string::npos) continue;
    fs::path folder = root / "sys/fs/cgroup" / (unified ? "" : controller);
    folders.push_back(folder);
    for (const fs::path& part : fs::path(path).relative_path()) folders.push_back(folder /= part);
  }
  return folders;
}

/// Whether the launcher has given each task CPUs of its own already.
bool is_bound_by_launcher() {
  if (env_text("TORCHELASTIC_RUN_ID")) return false;
  if (env_text("OMPI_MCA_orte_bound_at_launch")) return true;
  const std::string masks = env_text("SLURM_CPU_BIND_LIST").value_or("");
  const std::string first = masks.substr(0, masks.find(','));
  return !first.empty() && !masks.ends_with(first);
}

int tasks_on_host() {
  const auto placement = launcher_placement();
  return placement && placement->local ? placement->local->size : 1;
}

}  // namespace

int usable_cpus(const fs::path& root) {
  std::array<cpu_set_t, 8> mask{};
  sched_getaffinity(0, sizeof mask, mask.data());
  std::size_t cpus = CPU_COUNT_S(sizeof mask, mask.data());
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    for (const auto& [quota, period] :
         {std::pair(read_number(folder / "cpu.max"), read_number(folder / "cpu.max", 1)),
          {read_number(folder / "cpu.cfs_quota_us"), read_number(folder / "cpu.cfs_period_us")}}) {
      if (quota && period && *period > 0) cpus = std::min(cpus, (*quota + *period - 1) / *period);
    }
  }
  return std::max(static_cast<int>(cpus), 1);
}

int cpus_of_this_process() {
  const int cpus = usable_cpus();
  const int shared =
      is_bound_by_launcher() ? static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)) : cpus;
  return std::clamp(shared / tasks_on_host(), 1, cpus);
}

int thread_room(const fs::path& root) {
  constexpr std::size_t kPlenty = 1 << 14;
  std::size_t room = kPlenty;
  const auto note = [&](std::size_t limit, std::size_t used) {
    room = std::min(room, limit - std::min(used, limit));
  };
  for (const fs::path& folder : cgroup_folders(root, "pids")) {
    if (const auto limit = read_number(folder / "pids.max")) {
      note(*limit, read_number(folder / "pids.current").value_or(0));
    }
  }
  // Counting means reading all of /proc, so it is done only where the limit is within reach.
  if (rlimit tasks{};
      getrlimit(RLIMIT_NPROC, &tasks) == 0 && getuid() != 0 && tasks.rlim_cur < kPlenty) {
    note(tasks.rlim_cur, sum_over_processes("Threads:", [](auto&&...) { return true; }));
  }
  return static_cast<int>(room);
}

MemoryGauge::MemoryGauge(const fs::path& root) : machine_(root / "proc/meminfo") {
  // Version 1 says "no limit" by a number near 2^63.
  constexpr std::size_t kNoLimitBytes = std::size_t{1} << 60;
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    for (const auto& [limit, usage, prefix] :
         {std::tuple("memory.max", "memory.current", ""),
          {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_"}}) {
      const std::size_t limit_bytes = read_number(folder / limit).value_or(kNoLimitBytes);
      if (limit_bytes >= kNoLimitBytes) continue;
      cgroups_.push_back({limit_bytes, folder / usage, folder / "memory.stat", prefix});
    }
  }
}

MemoryRoom MemoryGauge::read() const {
  constexpr std::size_t kUnknownKib = std::size_t{1} << 50;
  const std::string machine = read_all(machine_);
  MemoryRoom room{field_in(machine, "MemTotal:").value_or(kUnknownKib) * 1024,
                  field_in(machine, "MemAvailable:").value_or(kUnknownKib) * 1024};
  for (const Cgroup& cgroup : cgroups_) {
    std::size_t used = read_number(cgroup.usage).value_or(0);
    const std::string statistics = read_all(cgroup.statistics);
    for (const char* cache : {"active_file", "inactive_file", "slab_reclaimable"}) {
      used -= std::min(used, field_in(statistics, cgroup.key_prefix + cache).value_or(0));
    }
    room.limit_bytes = std::min(room.limit_bytes, cgroup.limit_bytes);
    room.available_bytes =
        std::min(room.available_bytes, cgroup.limit_bytes - std::min(used, cgroup.limit_bytes));
  }
  return room;
}

std::size_t MemoryGauge::daemons_bytes() const {
  const auto lowest = std::ranges::min_element(cgroups_, {}, &Cgroup::limit_bytes);
  const std::string name = fmt::format("\nName:\t{}\n", program_invocation_short_name);
  return 1024 *
         sum_over_processes("RssAnon:", [&](const fs::path& process, const std::string& status) {
           if (!status.starts_with(name)) return false;
           return lowest == cgroups_.end() ||
                  std::ranges::count(cgroup_folders("/", "memory", process),
                                     lowest->usage.parent_path()) > 0;
         });
}

std::size_t slurm_allocation_bytes() {
  const std::size_t per_cpu = env_integer("SLURM_MEM_PER_CPU").value_or(0);
  const std::size_t per_node = env_integer("SLURM_MEM_PER_NODE").value_or(0);
  return (per_node > 0 ? per_node : per_cpu * env_integer("SLURM_CPUS_ON_NODE").value_or(1)) << 20;
}

std::size_t default_cache_bytes(const fs::path& root) {
  std::size_t room_bytes = memory_room(root).available_bytes;
  if (const std::size_t allocated = slurm_allocation_bytes())
    room_bytes = std::min(room_bytes, allocated);
  return room_bytes / 4 / tasks_on_host();
}

}  // namespace stoker::system
