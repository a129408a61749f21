#include "server/stream/worker_pool.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <limits>
#include <utility>

namespace stoker {
namespace {

using Clock = std::chrono::steady_clock;

/// Cheap rows are taken several at a time, so that many workers do not queue for the mutex.
constexpr std::chrono::microseconds kTurn{100};
constexpr int kMaxRowsPerTurn = 32;

/// A trainer's thread launches the GPU's work, so it must get a CPU at once. A larger step would
/// also let other users' programs starve the loader where no cgroup parts them.
void yield_to_trainers() {
  constexpr int kNiceness = 5;
  const sched_param unused{};
  pthread_setschedparam(pthread_self(), SCHED_BATCH, &unused);
  // On Linux, this holds for the calling thread alone.
  [[maybe_unused]] const int now = nice(kNiceness);
}

struct Progress {
  WorkerPool::Task task;
  int begun = 0;
  int finished = 0;
};

}  // namespace

struct WorkerPool::Lane {
  int max_threads = 0;
  std::optional<int> node;
  int busy_threads = 0;
  int rows_per_turn = 1;
  Clock::duration time_spent{};
  std::deque<std::shared_ptr<Progress>> tasks;

  bool is_home(int of_worker) const { return node.value_or(of_worker) == of_worker; }
  bool has_room() const { return busy_threads < max_threads; }
  bool has_backlog() const { return tasks.size() > 1; }
};

WorkerPool::WorkerPool(int threads, const Numa& numa)
    : turn_began_(threads, Clock::time_point::max()), nodes_(numa.nodes()) {
  for (int i = 0; i < threads; ++i) {
    const int node = numa.node_of_worker(i, threads);
    ++nodes_[node].workers;
    workers_.emplace_back([this, i, node, &numa] {
      numa.bind_thread(node);
      yield_to_trainers();
      work_until_stopped(i, node);
    });
  }
}

WorkerPool::~WorkerPool() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  for (Node& node : nodes_) node.work.notify_all();
}

std::shared_ptr<WorkerPool::Lane> WorkerPool::new_lane(int max_threads,
                                                       std::optional<int> numa_node) const {
  if (numa_node && nodes_[*numa_node].workers == 0) numa_node.reset();
  return std::make_shared<Lane>(
      Lane{max_threads > 0 ? max_threads : std::numeric_limits<int>::max(), numa_node});
}

void WorkerPool::submit(const std::shared_ptr<Lane>& lane, Task task) {
  const std::lock_guard lock(mutex_);
  const int wanted = std::min({task.rows, lane->max_threads - lane->busy_threads, threads()});
  if (lane->tasks.empty()) lanes_.push_back(lane);
  lane->tasks.push_back(std::make_shared<Progress>(Progress{std::move(task)}));
  for (int node = 0; node < std::ssize(nodes_); ++node) {
    if (!lane->is_home(node) && !lane->has_backlog()) continue;
    for (int i = 0; i < std::min(wanted, nodes_[node].workers); ++i) nodes_[node].work.notify_one();
  }
}

WorkerPool::Lanes::iterator WorkerPool::find_lane(int node) {
  const auto home = std::ranges::find_if(
      lanes_, [&](const auto& lane) { return lane->has_room() && lane->is_home(node); });
  if (home != lanes_.end() || nodes_.size() == 1) return home;
  return std::ranges::find_if(
      lanes_, [](const auto& lane) { return lane->has_room() && lane->has_backlog(); });
}

std::chrono::duration<double> WorkerPool::take_time_spent(Lane& lane) {
  const std::lock_guard lock(mutex_);
  return std::exchange(lane.time_spent, {});
}

Clock::duration WorkerPool::longest_turn() const {
  const std::lock_guard lock(mutex_);
  const auto now = Clock::now();
  return now - std::min(now, std::ranges::min(turn_began_));
}

void WorkerPool::work_until_stopped(int worker, int node) {
  pthread_setname_np(pthread_self(), "stoker-worker");
  const auto wake_others = [&] {
    for (int other = 0; other < std::ssize(nodes_); ++other) {
      if (find_lane(other) != lanes_.end()) nodes_[other].work.notify_one();
    }
  };
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const auto found = find_lane(node);
    if (found == lanes_.end()) {
      wake_others();
      nodes_[node].work.wait(lock);
      continue;
    }
    const std::shared_ptr<Lane> lane = *found;
    std::shared_ptr<Progress> progress = lane->tasks.front();
    const int first = progress->begun;
    const int count = std::min(lane->rows_per_turn, progress->task.rows - first);
    progress->begun += count;
    ++lane->busy_threads;
    if (progress->begun == progress->task.rows) lane->tasks.pop_front();
    if (lane->tasks.empty()) {
      lanes_.erase(found);
    } else {
      lanes_.splice(lanes_.end(), lanes_, found);
    }
    // This worker may have left a lane that only it had room in.
    wake_others();

    const auto began = turn_began_[worker] = Clock::now();
    lock.unlock();
    for (int row = first; row < first + count; ++row) progress->task.run(row);
    const auto row_time = (Clock::now() - began) / count + Clock::duration(1);
    lock.lock();

    turn_began_[worker] = Clock::time_point::max();
    --lane->busy_threads;
    lane->time_spent += row_time * count;
    lane->rows_per_turn = std::clamp(static_cast<int>(kTurn / row_time), 1, kMaxRowsPerTurn);
    progress->finished += count;
    if (progress->finished == progress->task.rows) {
      lock.unlock();
      std::exchange(progress, nullptr)->task.done();
      lock.lock();
    }
  }
}

}  // namespace stoker
