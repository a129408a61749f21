#include "server/stream/worker_pool.h"

#include <pthread.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <fstream>
#include <map>
#include <utility>

#include "server/system/threads.h"
#include "stoker/error.h"

namespace stoker::stream {
namespace {

using Clock = std::chrono::steady_clock;

/// Cheap rows are taken several at a time, so that many workers do not queue for the mutex.
constexpr std::chrono::microseconds kTurn{100};
constexpr int kMaxRowsPerTurn = 32;
/// Readers do a slow stream's loads, so more workers would only wait for them, on extra threads.
constexpr int kMaxBlockedOnExtraThreads = 4;
constexpr std::chrono::seconds kExtraThreadsLinger{2};

/// A trainer's thread launches the GPU's work, so it must get a CPU at once. A larger step would
/// also let other users' programs starve the loader where no cgroup parts them.
void yield_to_trainers() {
  constexpr int kNiceness = 5;
  const sched_param unused{};
  pthread_setschedparam(pthread_self(), SCHED_BATCH, &unused);
  // On Linux, this holds for the calling thread alone.
  setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, getpid()) + kNiceness);
}

bool is_asleep(pid_t thread_id) {
  std::string status;
  std::getline(std::ifstream(fmt::format("/proc/self/task/{}/stat", thread_id)), status);
  return status.find(") S ") != std::string::npos || status.find(") D ") != std::string::npos;
}

struct Progress {
  WorkerPool::Task task;
  int begun = 0;
  int finished = 0;
};

}  // namespace

struct WorkerPool::Queue {
  int max_threads = 0;
  std::optional<int> node;
  int busy_threads = 0;
  int blocked_threads = 0;
  int rows_per_turn = 1;
  Clock::duration time_spent{};
  std::deque<std::shared_ptr<Progress>> tasks;

  bool is_home(int of_worker) const { return node.value_or(of_worker) == of_worker; }
  bool has_backlog() const { return tasks.size() > 1; }
};

WorkerPool::WorkerPool(int threads, const system::Numa& numa) : numa_(numa), nodes_(numa.nodes()) {
  const int affordable = std::clamp(system::affordable_threads(), 1, threads);
  const std::lock_guard lock(mutex_);
  for (; threads_ < affordable; ++threads_) {
    const int node = numa.node_of_worker(threads_, affordable);
    try {
      system::start_thread("stoker-worker", [this, node] { work_until_stopped(node); }).detach();
    } catch (const ServiceError&) {
      if (threads_ == 0) throw;
      break;
    }
    nodes_[node].share = ++nodes_[node].threads;
  }
  if (threads_ < threads) {
    spdlog::warn(
        "the job's limits leave room for {} of {} worker(s); raise `ulimit -n`, `ulimit -u` or its "
        "limit of tasks",
        threads_, threads);
  }
}

WorkerPool::~WorkerPool() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  for (Node& node : nodes_) node.work.notify_all();
  for (Node& node : nodes_) thread_ended_.wait(lock, [&] { return node.threads == 0; });
}

std::shared_ptr<WorkerPool::Queue> WorkerPool::new_queue(int max_threads,
                                                         std::optional<int> numa_node) const {
  if (numa_node && nodes_[*numa_node].share == 0) numa_node.reset();
  return std::make_shared<Queue>(
      Queue{max_threads > 0 ? std::min(max_threads, threads_) : threads_, numa_node});
}

void WorkerPool::submit(const std::shared_ptr<Queue>& queue, Task task) {
  const std::lock_guard lock(mutex_);
  const int wanted = std::min(task.rows, queue->max_threads - queue->busy_threads);
  if (queue->tasks.empty()) queues_.push_back(queue);
  queue->tasks.push_back(std::make_shared<Progress>(Progress{std::move(task)}));
  wake_workers();
  for (int node = 0; node < std::ssize(nodes_); ++node) {
    if (!queue->is_home(node) && !queue->has_backlog()) continue;
    const int free = nodes_[node].share - nodes_[node].running;
    for (int i = 1; i < std::min(wanted, free); ++i) nodes_[node].work.notify_one();
  }
}

bool WorkerPool::has_room(const Queue& queue) const {
  return queue.busy_threads < queue.max_threads &&
         (busy_ < threads_ || queue.blocked_threads < kMaxBlockedOnExtraThreads);
}

WorkerPool::Queues::iterator WorkerPool::find_queue(int node) {
  if (nodes_[node].running >= nodes_[node].share) return queues_.end();
  const auto home = std::ranges::find_if(
      queues_, [&](const auto& queue) { return has_room(*queue) && queue->is_home(node); });
  if (home != queues_.end() || nodes_.size() == 1) return home;
  return std::ranges::find_if(
      queues_, [&](const auto& queue) { return has_room(*queue) && queue->has_backlog(); });
}

void WorkerPool::wake_workers() {
  for (int number = 0; number < std::ssize(nodes_); ++number) {
    Node& node = nodes_[number];
    if (stopping_ || find_queue(number) == queues_.end()) continue;
    if (node.idle > 0) {
      node.work.notify_one();
    } else if (node.threads - node.blocked < node.share &&
               system::start_extra_thread(
                   "stoker-worker", system::Urgency::kHigh,
                   [=, this] { work_until_stopped(number); })) {
      ++node.threads;
    }
  }
}

std::chrono::duration<double> WorkerPool::take_time_spent(Queue& queue) {
  const std::lock_guard lock(mutex_);
  return std::exchange(queue.time_spent, {});
}

Clock::duration WorkerPool::longest_turn() const {
  const std::lock_guard lock(mutex_);
  const auto now = Clock::now();
  Clock::duration longest{};
  for (const Worker& worker : workers_) {
    if (worker.queue != nullptr) longest = std::max(longest, now - worker.turn_began);
  }
  return longest;
}

bool WorkerPool::is_held_up(const Queue& queue) const {
  const std::lock_guard lock(mutex_);
  return queue.busy_threads > 0 && queue.blocked_threads == queue.busy_threads;
}

void WorkerPool::find_blocked() {
  std::unique_lock lock(mutex_);
  const auto long_ago = Clock::now() - kCheckInterval / 2;
  const auto is_suspect = [&](const Worker& worker) {
    return worker.queue != nullptr && worker.turn_began < long_ago && !worker.is_in_blocking_scope;
  };
  std::map<pid_t, bool> asleep;
  for (const Worker& worker : workers_) {
    if (is_suspect(worker)) asleep[worker.thread_id] = false;
  }
  lock.unlock();
  for (auto& [thread_id, sleeps] : asleep) sleeps = is_asleep(thread_id);
  lock.lock();
  for (Worker& worker : workers_) {
    if (!is_suspect(worker)) continue;
    // Between two slow calls it is awake for a moment, which must not halt its replacement.
    constexpr int kChecksUntilRunning = 4;
    worker.checks_awake = asleep[worker.thread_id] ? 0 : worker.checks_awake + 1;
    if (worker.checks_awake % kChecksUntilRunning == 0)
      set_blocked(worker, worker.checks_awake == 0);
  }
  wake_workers();
}

void WorkerPool::set_blocked(Worker& worker, bool is_blocked) {
  if (std::exchange(worker.is_blocked, is_blocked) == is_blocked) return;
  const int change = is_blocked ? 1 : -1;
  Node& node = nodes_[worker.node];
  node.running -= change;
  node.blocked += change;
  node.last_blocked = Clock::now();
  worker.queue->blocked_threads += change;
}

void WorkerPool::work_until_stopped(int node) {
  numa_.bind_thread(node);
  yield_to_trainers();
  std::unique_lock lock(mutex_);
  const auto worker =
      workers_.insert(workers_.end(), {node, static_cast<pid_t>(syscall(SYS_gettid))});
  system::Blocking::listener = [&](bool is_blocked) {
    const std::lock_guard changing(mutex_);
    if (worker->queue == nullptr) return;
    set_blocked(*worker, worker->is_in_blocking_scope = is_blocked);
    wake_workers();
  };
  while (!stopping_) {
    if (const auto found = find_queue(node); found != queues_.end()) {
      take_turn(*worker, found, lock);
    } else if (!await_work(nodes_[node], lock)) {
      break;
    }
  }
  workers_.erase(worker);
  --nodes_[node].threads;
  thread_ended_.notify_all();
}

bool WorkerPool::await_work(Node& node, std::unique_lock<std::mutex>& lock) {
  wake_workers();
  if (node.threads - node.blocked > node.share &&
      Clock::now() - node.last_blocked > kExtraThreadsLinger) {
    return false;
  }
  ++node.idle;
  if (node.threads > node.share) {
    node.work.wait_for(lock, kExtraThreadsLinger);
  } else {
    node.work.wait(lock);
  }
  --node.idle;
  return true;
}

void WorkerPool::take_turn(Worker& worker, Queues::iterator found,
                           std::unique_lock<std::mutex>& lock) {
  const std::shared_ptr<Queue> queue = *found;
  std::shared_ptr<Progress> progress = queue->tasks.front();
  const int first = progress->begun;
  const int count = std::min(queue->rows_per_turn, progress->task.rows - first);
  progress->begun += count;
  const auto count_busy = [&](int change) {
    queue->busy_threads += change;
    nodes_[worker.node].running += change;
    busy_ += change;
  };
  count_busy(1);
  if (progress->begun == progress->task.rows) queue->tasks.pop_front();
  if (queue->tasks.empty()) {
    queues_.erase(found);
  } else {
    queues_.splice(queues_.end(), queues_, found);
  }
  // This worker may have left a queue that only it had room in.
  wake_workers();
  worker.queue = queue.get();
  const auto began = worker.turn_began = Clock::now();
  lock.unlock();

  for (int row = first; row < first + count; ++row) progress->task.run(row);
  const auto row_time = (Clock::now() - began) / count + Clock::duration(1);

  lock.lock();
  set_blocked(worker, false);
  worker.queue = nullptr;
  count_busy(-1);
  queue->time_spent += row_time * count;
  queue->rows_per_turn = std::clamp(static_cast<int>(kTurn / row_time), 1, kMaxRowsPerTurn);
  progress->finished += count;
  if (progress->finished == progress->task.rows) {
    lock.unlock();
    std::exchange(progress, nullptr)->task.done();
    lock.lock();
  }
}

}  // namespace stoker::stream
