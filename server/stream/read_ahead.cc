#include "server/stream/read_ahead.h"

#include <atomic>
#include <chrono>
#include <deque>
#include <numeric>
#include <system_error>
#include <utility>

namespace stoker {
namespace {

constexpr std::size_t kMaxReaders = 128;
constexpr std::int64_t kBudgetBytes = std::int64_t{24} << 20;

}  // namespace

struct ReadAhead::Budget {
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
    Loaded result;
    std::exception_ptr error;
  };

  ~Group() {
    for (Load& load : loads) charge(load, 0);
  }

  void charge(Load& load, std::int64_t size_bytes) const {
    budget->used_bytes += size_bytes - std::exchange(load.charged_bytes, size_bytes);
  }

  std::function<Loaded(int)> run;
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
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  work_.notify_all();
}

std::shared_ptr<ReadAhead::Budget> ReadAhead::new_budget() { return std::make_shared<Budget>(); }

std::shared_ptr<ReadAhead::Group> ReadAhead::new_group(int count, std::function<Loaded(int)> load,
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
  if (!std::exchange(group->is_listed, true)) {
    groups_.remove_if([](const auto& listed) { return listed.expired(); });
    groups_.push_back(group);
    if (group->self) ++unattended_;
  }
  wake_reader();
}

void ReadAhead::run_all(int count, std::function<void(int)> step, std::function<void()> done) {
  const auto left = std::make_shared<std::atomic<int>>(count);
  const auto load = [left, step = std::move(step), done = std::move(done)](int index) {
    step(index);
    if (--*left == 0) done();
    return Loaded();
  };
  const auto group = new_group(count, load, new_budget());
  group->budget->typical_bytes = 0;
  group->self = group;
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), 0);
  queue(group, all);
}

Loaded ReadAhead::take(Group& group, int index) {
  Group::Load& load = group.loads[index];
  std::unique_lock lock(mutex_);
  if (!load.begun) run_load(group, index, lock);
  if (!load.done) {
    const auto began = Effort::Clock::now();
    group.finished.wait(lock, [&] { return load.done; });
    thread_effort.storage_wait += Effort::Clock::now() - began;
  }
  group.charge(load, 0);
  wake_reader();
  if (load.error) std::rethrow_exception(load.error);
  return std::move(load.result);
}

void ReadAhead::run_load(Group& group, int index, std::unique_lock<std::mutex>& lock) {
  Group::Load& load = group.loads[index];
  load.begun = true;
  ++group.running;
  group.charge(load, group.budget->typical_bytes);
  wake_reader();
  lock.unlock();

  const auto waited_before = thread_effort.storage_wait;
  try {
    load.result = group.run(index);
  } catch (...) {
    load.error = std::current_exception();
  }
  const bool blocked = thread_effort.storage_wait > waited_before;

  lock.lock();
  --group.running;
  calm_loads_ = blocked ? 0 : std::min(calm_loads_ + 1, kCalmLoads);
  const auto size_bytes = static_cast<std::int64_t>(load.result.size_bytes);
  group.charge(load, size_bytes);
  group.budget->typical_bytes += (size_bytes - group.budget->typical_bytes) / 8;
  load.done = true;
  group.finished.notify_all();
}

std::shared_ptr<ReadAhead::Group> ReadAhead::next_group() {
  const bool is_calm = calm_loads_ >= kCalmLoads;
  if (is_calm && unattended_ == 0) return nullptr;
  for (auto listed = groups_.begin(); listed != groups_.end();) {
    auto group = listed->lock();
    while (group && !group->queued.empty() && group->loads[group->queued.front()].begun) {
      group->queued.pop_front();
    }
    if (!group || group->queued.empty()) {
      if (group) group->is_listed = false;
      if (group && std::exchange(group->self, nullptr)) --unattended_;
      listed = groups_.erase(listed);
    } else if (is_calm ? group->self && group->running == 0
                       : group->budget->used_bytes < kBudgetBytes) {
      return group;
    } else {
      ++listed;
    }
  }
  return nullptr;
}

// Readers wake one at a time, each the next as it begins a load, so only as many run as are needed.
void ReadAhead::wake_reader() {
  if (stopping_ || reader_is_waking_ || !next_group()) return;
  if (idle_readers_ > 0) {
    reader_is_waking_ = true;
    work_.notify_one();
  } else if (readers_.size() < kMaxReaders) {
    try {
      readers_.emplace_back([this] { read_until_stopped(); });
      reader_is_waking_ = true;
    } catch (const std::system_error&) {
      // At the user's thread limit, workers load for themselves.
      return;
    }
  }
}

void ReadAhead::read_until_stopped() {
  std::unique_lock lock(mutex_);
  reader_is_waking_ = false;
  while (!stopping_) {
    if (const auto group = next_group()) {
      run_load(*group, group->queued.front(), lock);
      continue;
    }
    ++idle_readers_;
    work_.wait(lock);
    --idle_readers_;
    reader_is_waking_ = false;
  }
}

}  // namespace stoker
