#pragma once

// Workers visit the queues that have work in turn, so streams share the pool fairly however large
// their batches are. Within a queue, rows are begun in order. Each worker stays on one NUMA node,
// and serves a queue of another only while that has a backlog and its own node has nothing to do.
//
// A worker that is blocked does not count among the pool's threads: an extra one serves the other
// queues meanwhile. No queue gets more workers than the pool's size, blocked or not, so one
// stream's storage cannot take the pool from another. One mutex guards all state.

#include <sys/types.h>

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "server/system/numa.h"

namespace stoker::stream {

class WorkerPool {
 public:
  /// One stream's tasks.
  struct Queue;

  struct Task {
    int rows = 0;
    /// Neither may throw. `done` runs on a worker, after the last row.
    std::function<void(int row)> run;
    std::function<void()> done;
  };

  /// How often find_blocked() is to be called.
  static constexpr std::chrono::milliseconds kCheckInterval{50};

  /// Has fewer threads, with a warning, if the job's limits ask for that. Throws ServiceError if
  /// it can have none.
  WorkerPool(int threads, const system::Numa& numa);
  /// Waits for running rows, and drops the others.
  ~WorkerPool();

  int threads() const { return threads_; }
  const system::Numa& numa() const { return numa_; }
  /// For how long the slowest worker has been on its present rows.
  std::chrono::steady_clock::duration longest_turn() const;
  /// The time that all workers together have spent on the queue since the last call.
  std::chrono::duration<double> take_time_spent(Queue& queue);
  /// Whether the queue has workers, and all of them are blocked.
  bool is_held_up(const Queue& queue) const;

  /// `max_threads` is 0 for all.
  std::shared_ptr<Queue> new_queue(int max_threads, std::optional<int> numa_node = {}) const;
  void submit(const std::shared_ptr<Queue>& queue, Task task);
  /// Notices the workers that have blocked outside a system::Blocking scope.
  void find_blocked();

 private:
  using Queues = std::list<std::shared_ptr<Queue>>;

  struct Node {
    /// How many may run at once.
    int share = 0;
    int threads = 0;
    int idle = 0;
    /// These two count the threads that are working on rows.
    int running = 0;
    int blocked = 0;
    std::chrono::steady_clock::time_point last_blocked;
    std::condition_variable work;
  };

  struct Worker {
    int node = 0;
    pid_t thread_id = 0;
    /// Null between turns.
    Queue* queue = nullptr;
    std::chrono::steady_clock::time_point turn_began;
    bool is_blocked = false;
    bool is_in_blocking_scope = false;
    /// How many checks in a row have found its thread awake.
    int checks_awake = 0;
  };

  bool has_room(const Queue& queue) const;
  Queues::iterator find_queue(int node);
  void wake_workers();
  void set_blocked(Worker& worker, bool is_blocked);
  void work_until_stopped(int node);
  /// False if the thread is to end.
  bool await_work(Node& node, std::unique_lock<std::mutex>& lock);
  void take_turn(Worker& worker, Queues::iterator found, std::unique_lock<std::mutex>& lock);

  const system::Numa& numa_;
  int threads_ = 0;
  mutable std::mutex mutex_;
  std::vector<Node> nodes_;
  std::list<Worker> workers_;
  /// The threads that are working on rows, blocked or not.
  int busy_ = 0;
  /// The queues with rows not yet begun; the one served last is at the back.
  Queues queues_;
  bool stopping_ = false;
  std::condition_variable thread_ended_;
};

}  // namespace stoker::stream
