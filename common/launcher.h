#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

/// A process's place in its job, as the launcher's environment tells it.
struct Placement {
  struct Local {
    int rank = 0;
    int size = 1;
  };

  int rank = 0;
  int world_size = 1;
  /// Among the job's processes on this host.
  std::optional<Local> local;
  /// The ranks of those, in their order there, where the launcher is sure to have told.
  std::vector<int> host_ranks;
  /// How many tasks each node has, where Slurm tells.
  std::string spread;
};

/// Asks torchrun's variables, then those of task_placement().
std::optional<Placement> launcher_placement();
/// Asks the variables of Open MPI's launcher, then those of MPICH's, then a Slurm step's.
std::optional<Placement> task_placement();

/// How many tasks this Slurm step has. A batch script's shell is no step.
std::optional<int> slurm_step_tasks();

/// Reads one node's entry of a Slurm count list such as "4(x2),3".
std::optional<int> slurm_count_for_node(std::string_view counts, int node);

}  // namespace stoker
