#include "server/system/numa.h"

#include <hwloc.h>

#include <algorithm>
#include <vector>

namespace stoker::system {
namespace {

struct FreeSet {
  void operator()(hwloc_bitmap_t set) const { hwloc_bitmap_free(set); }
};
using CpuSet = std::unique_ptr<hwloc_bitmap_s, FreeSet>;

}  // namespace

struct Numa::State {
  struct Node {
    hwloc_const_cpuset_t all;
    CpuSet usable;
  };

  hwloc_topology_t topology = nullptr;
  /// Empty unless there are several.
  std::vector<Node> nodes;
};

Numa::Numa() : state_(std::make_unique<State>()) {
  hwloc_topology_t& topology = state_->topology;
  const CpuSet left(hwloc_bitmap_alloc());
  if (hwloc_topology_init(&topology) != 0) return;
  // A trainer's CPUs may lie outside this step's cgroup, and still on one of its nodes.
  hwloc_topology_set_flags(
      topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (hwloc_topology_load(topology) != 0 ||
      hwloc_get_cpubind(topology, left.get(), HWLOC_CPUBIND_THREAD) != 0) {
    return;
  }
  for (hwloc_obj_t node = nullptr;
       (node = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, node)) != nullptr;) {
    CpuSet usable(hwloc_bitmap_alloc());
    hwloc_bitmap_and(usable.get(), node->cpuset, left.get());
    // A second kind of memory beside the same CPUs is a node as well, and gets none.
    hwloc_bitmap_andnot(left.get(), left.get(), usable.get());
    if (hwloc_bitmap_iszero(usable.get()) == 0) {
      state_->nodes.push_back({node->cpuset, std::move(usable)});
    }
  }
  if (state_->nodes.size() == 1) state_->nodes.clear();
}

Numa::~Numa() {
  if (state_->topology != nullptr) hwloc_topology_destroy(state_->topology);
}

int Numa::nodes() const { return std::max(static_cast<int>(state_->nodes.size()), 1); }

int Numa::node_of_worker(int worker, int workers) const {
  std::vector<int> node_of_cpu;
  for (int node = 0; node < std::ssize(state_->nodes); ++node) {
    node_of_cpu.insert(node_of_cpu.end(), hwloc_bitmap_weight(state_->nodes[node].usable.get()),
                       node);
  }
  return node_of_cpu.empty() ? 0 : node_of_cpu[worker * node_of_cpu.size() / workers];
}

std::optional<int> Numa::node_of_cpus(const std::vector<int>& cpus) const {
  for (int node = 0; node < std::ssize(state_->nodes) && !cpus.empty(); ++node) {
    const auto is_there = [&](int cpu) { return hwloc_bitmap_isset(state_->nodes[node].all, cpu); };
    if (std::ranges::all_of(cpus, is_there)) return node;
  }
  return std::nullopt;
}

void Numa::bind_thread(int node) const {
  if (state_->nodes.empty()) return;
  hwloc_set_cpubind(state_->topology, state_->nodes[node].usable.get(), HWLOC_CPUBIND_THREAD);
}

}  // namespace stoker::system
