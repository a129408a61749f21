#pragma once

#include <memory>
#include <optional>
#include <vector>

namespace stoker::system {

/// The NUMA nodes on which this process may run, numbered from 0. There is at least one.
/// Thread-safe.
class Numa {
 public:
  Numa();
  ~Numa();

  int nodes() const;
  /// Spreads so many workers over the nodes as their usable CPUs are.
  int node_of_worker(int worker, int workers) const;
  /// Nothing unless all these CPUs lie on one of the nodes.
  std::optional<int> node_of_cpus(const std::vector<int>& cpus) const;
  /// Keeps the calling thread on the node. So the memory that it is first to touch lies there too,
  /// while the node has any.
  void bind_thread(int node) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stoker::system
