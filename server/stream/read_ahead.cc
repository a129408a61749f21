#include "server/stream/read_ahead.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <list>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "server/system/resources.h"
#include "server/system/threads.h"

namespace stoker::stream {
namespace {

constexpr std::chrono::seconds kReadersLinger{2};
/// Storage counts as fast after so many loads in a row that did not block.
constexpr int kFastLoads = 64;
constexpr std::int64_t kBudgetBytes = std::int64_t{24} << 20;

/// For each dataset.
constexpr int kMaxReaders = 128;
/// As kFastLoads, after a request to an object store: even a rare miss there would stall a worker.
constexpr int kFastLoadsAfterRequest = 2048;

/// A core decodes about so many samples while an object store answers for one.
int max_remote_readers() {
  constexpr int kReadersPerCpu = 128;
  static const int count =
      std::clamp(kReadersPerCpu * system::cpus_of_this_process(), kMaxReaders, 1024);
  return count;
}

}  // namespace

struct ReadAhead::DatasetLoads {
  std::list<std::weak_ptr<Group>> groups;
  /// Loads in a row that did not block. After a request, the count starts below zero.
  int fast_loads = kFastLoads;
  /// How many of `groups` are those of run_all(), which no worker will come for.
  int run_all_groups = 0;
  int readers = 0;
  int max_readers = kMaxReaders;
  /// Atomic, since budgets are destroyed without the mutex.
  std::atomic<int> budgets = 0;
  std::chrono::steady_clock::time_point last_use;

  bool is_fast() const { return fast_loads >= kFastLoads; }
};

struct ReadAhead::Budget {
  explicit Budget(std::shared_ptr<DatasetLoads> of) : storage(std::move(of)) { ++storage->budgets; }
  ~Budget() { --storage->budgets; }

  std::shared_ptr<DatasetLoads> storage;
  /// Atomic, since groups are destroyed without the mutex.
  std::atomic<std::int64_t> used_bytes = 0;
  /// Charged for a load until its real size is known.
  std::int64_t typical_bytes = 1 << 20;
};

class ReadAhead::Group {
 public:
  struct Load {
    bool begun = false;
    bool done = false;
    std::int64_t charged_bytes = 0;
    RowInputs result;
    std::exception_ptr error;
  };

  ~Group() {
    for (Load& load : loads) charge(load, 0);
  }

  void charge(Load& load, std::int64_t size_bytes) const {
    budget->used_bytes += size_bytes - std::exchange(load.charged_bytes, size_bytes);
  }

  std::function<RowInputs(int)> run;
  std::shared_ptr<Budget> budget;
  std::vector<Load> loads;
  std::deque<int> queued;
  bool is_listed = false;
  int running = 0;
  /// Set while run_all() has steps to begin, since no worker will come for those.
  std::shared_ptr<Group> self;
  std::condition_variable finished;
};

ReadAhead::~ReadAhead() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  work_.notify_all();
  reader_ended_.wait(lock, [&] { return readers_ == 0; });
}

std::shared_ptr<ReadAhead::Budget> ReadAhead::new_budget(const std::string& dataset) {
  const auto now = std::chrono::steady_clock::now();
  const std::lock_guard lock(mutex_);
  std::erase_if(datasets_, [&](const auto& entry) {
    return entry.second->budgets == 0 && now - entry.second->last_use > kReadersLinger;
  });
  std::shared_ptr<DatasetLoads>& storage = datasets_[dataset];
  if (!storage) storage = std::make_shared<DatasetLoads>();
  storage->last_use = now;
  return std::make_shared<Budget>(storage);
}

std::shared_ptr<ReadAhead::Group> ReadAhead::new_group(int count,
                                                       std::function<RowInputs(int)> load,
                                                       std::shared_ptr<Budget> budget) {
  auto group = std::make_shared<Group>();
  group->run = std::move(load);
  group->budget = std::move(budget);
  group->loads.resize(count);
  return group;
}

void ReadAhead::queue(const std::shared_ptr<Group>& group, std::span<const int> indexes) {
  const std::lock_guard lock(mutex_);
  group->queued.insert(group->queued.end(), indexes.begin(), indexes.end());
  DatasetLoads& storage = *group->budget->storage;
  if (!std::exchange(group->is_listed, true)) {
    storage.groups.remove_if([](const auto& listed) { return listed.expired(); });
    storage.groups.push_back(group);
    if (group->self) ++storage.run_all_groups;
  }
  if (next_group(storage)) wake_reader();
}

void ReadAhead::run_all(int count, std::function<void(int)> step, std::function<void()> done,
                        const std::string& dataset) {
  const auto left = std::make_shared<std::atomic<int>>(count);
  const auto load = [left, step = std::move(step), done = std::move(done)](int index) {
    step(index);
    if (--*left == 0) done();
    return RowInputs();
  };
  const auto group = new_group(count, load, new_budget(dataset));
  group->budget->typical_bytes = 0;
  group->self = group;
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), 0);
  queue(group, all);
}

RowInputs ReadAhead::take(Group& group, int index) {
  Group::Load& load = group.loads[index];
  DatasetLoads& storage = *group.budget->storage;
  std::unique_lock lock(mutex_);
  if (!load.begun) {
    std::optional<system::Blocking> blocking;
    if (!storage.is_fast()) blocking.emplace();
    run_load(group, index, lock);
  }
  if (!load.done) {
    const system::Blocking blocking;
    const auto began = system::SampleStats::Clock::now();
    group.finished.wait(lock, [&] { return load.done; });
    system::thread_stats.storage_wait += system::SampleStats::Clock::now() - began;
  }
  group.charge(load, 0);
  if (next_group(storage)) wake_reader();
  lock.unlock();
  if (load.error) std::rethrow_exception(load.error);
  return load.result.hold_again() ? std::move(load.result) : group.run(index);
}

void ReadAhead::run_load(Group& group, int index, std::unique_lock<std::mutex>& lock) {
  Group::Load& load = group.loads[index];
  DatasetLoads& storage = *group.budget->storage;
  load.begun = true;
  ++group.running;
  group.charge(load, group.budget->typical_bytes);
  if (next_group(storage)) wake_reader();
  lock.unlock();

  const auto waited_before = system::thread_stats.storage_wait;
  try {
    load.result = group.run(index);
  } catch (...) {
    load.error = std::current_exception();
  }
  const bool blocked = system::thread_stats.storage_wait > waited_before;
  const bool has_asked_server = std::exchange(system::thread_stats.has_asked_server, false);

  lock.lock();
  --group.running;
  storage.fast_loads =
      blocked ? std::min(storage.fast_loads, 0) : std::min(storage.fast_loads + 1, kFastLoads);
  if (has_asked_server) {
    storage.fast_loads = kFastLoads - kFastLoadsAfterRequest;
    storage.max_readers = max_remote_readers();
  }
  const auto size_bytes = static_cast<std::int64_t>(load.result.size_bytes());
  group.charge(load, size_bytes);
  group.budget->typical_bytes += (size_bytes - group.budget->typical_bytes) / 8;
  load.done = true;
  group.finished.notify_all();
}

std::shared_ptr<ReadAhead::Group> ReadAhead::next_group(DatasetLoads& storage) {
  if ((storage.is_fast() && storage.run_all_groups == 0) ||
      storage.readers >= storage.max_readers) {
    return nullptr;
  }
  for (auto listed = storage.groups.begin(); listed != storage.groups.end();) {
    auto group = listed->lock();
    while (group && !group->queued.empty() && group->loads[group->queued.front()].begun) {
      group->queued.pop_front();
    }
    if (!group || group->queued.empty()) {
      if (group) group->is_listed = false;
      if (group && std::exchange(group->self, nullptr)) --storage.run_all_groups;
      listed = storage.groups.erase(listed);
    } else if (storage.is_fast() ? group->self && group->running == 0
                                 : group->budget->used_bytes < kBudgetBytes) {
      return group;
    } else {
      ++listed;
    }
  }
  return nullptr;
}

/// Where threads are scarce, the storage that has the fewest comes first.
std::shared_ptr<ReadAhead::Group> ReadAhead::next_group() {
  std::shared_ptr<Group> next;
  for (const auto& [name, storage] : datasets_) {
    if (next && next->budget->storage->readers <= storage->readers) continue;
    if (auto group = next_group(*storage)) next = std::move(group);
  }
  return next;
}

// Readers wake one at a time, each the next as it begins a load, so only as many run as are needed.
// If no thread can be had, workers load for themselves.
void ReadAhead::wake_reader() {
  if (stopping_ || reader_is_waking_) return;
  if (idle_readers_ > 0) {
    reader_is_waking_ = true;
    work_.notify_one();
  } else if (system::start_extra_thread("stoker-reader", system::Urgency::kLow,
                                        [this] { read_until_idle(); })) {
    reader_is_waking_ = true;
    ++readers_;
  }
}

void ReadAhead::read_until_idle() {
  std::unique_lock lock(mutex_);
  reader_is_waking_ = false;
  for (bool has_timed_out = false; !stopping_;) {
    if (const auto group = next_group()) {
      DatasetLoads& storage = *group->budget->storage;
      const int index = group->queued.front();
      group->loads[index].begun = true;
      ++storage.readers;
      if (const auto other = next_group(); other && other != group) wake_reader();
      run_load(*group, index, lock);
      group->loads[index].result.let_go_of_cache();
      --storage.readers;
      has_timed_out = false;
      continue;
    }
    if (has_timed_out) break;
    ++idle_readers_;
    has_timed_out = work_.wait_for(lock, kReadersLinger) == std::cv_status::timeout;
    --idle_readers_;
    reader_is_waking_ = false;
  }
  --readers_;
  reader_ended_.notify_all();
}

}  // namespace stoker::stream
