#pragma once

// Workers visit the lanes that have work in turn, so streams share the pool fairly however large
// their batches are. Within a lane, rows are begun in order. Each worker stays on one NUMA node,
// and serves a lane of another only while that has a backlog and its own node has nothing to do.
// One mutex guards all state.

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "server/system/numa.h"

namespace stoker {

class WorkerPool {
 public:
  /// One stream's queue.
  struct Lane;

  struct Task {
    int rows = 0;
    /// Neither may throw. `done` runs on a worker, after the last row.
    std::function<void(int row)> run;
    std::function<void()> done;
  };

  WorkerPool(int threads, const Numa& numa);
  /// Waits for running rows, and drops the others.
  ~WorkerPool();

  int threads() const { return static_cast<int>(workers_.size()); }
  /// For how long the slowest worker has been on its present rows.
  std::chrono::steady_clock::duration longest_turn() const;
  /// By all workers together, since the last call.
  std::chrono::duration<double> take_time_spent(Lane& lane);
  /// `max_threads` is 0 for all.
  std::shared_ptr<Lane> new_lane(int max_threads, std::optional<int> numa_node = {}) const;
  void submit(const std::shared_ptr<Lane>& lane, Task task);

 private:
  using Lanes = std::list<std::shared_ptr<Lane>>;

  struct Node {
    int workers = 0;
    std::condition_variable work;
  };

  Lanes::iterator find_lane(int node);
  void work_until_stopped(int worker, int node);

  mutable std::mutex mutex_;
  /// By worker; the end of time for one that is idle.
  std::vector<std::chrono::steady_clock::time_point> turn_began_;
  std::vector<Node> nodes_;
  /// The lanes with rows not yet begun; the one served last is at the back.
  Lanes lanes_;
  bool stopping_ = false;
  std::vector<std::jthread> workers_;
};

}  // namespace stoker
