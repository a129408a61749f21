#include "common/launcher.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <numeric>
#include <sstream>

#include "common/environment.h"

namespace stoker {
namespace {

std::optional<Placement> make_placement(std::optional<int> rank, std::optional<int> world_size,
                                        std::optional<int> local_rank,
                                        std::optional<int> local_size) {
  if (!rank || !world_size) return std::nullopt;
  Placement placement{*rank, *world_size, std::nullopt};
  if (local_rank && local_size && *local_rank >= 0 && *local_rank < *local_size) {
    placement.local = {*local_rank, *local_size};
  }
  return placement;
}

void set_consecutive_ranks(Placement& placement) {
  if (!placement.local) return;
  placement.host_ranks.resize(placement.local->size);
  std::iota(placement.host_ranks.begin(), placement.host_ranks.end(),
            placement.rank - placement.local->rank);
}

/// Whether the nearest of Slurm's processes above this one is a batch script or salloc.
bool is_outside_steps() {
  for (int pid = getpid(); pid > 1;) {
    const std::string folder = "/proc/" + std::to_string(pid);
    std::ifstream command(folder + "/cmdline");
    std::string program;
    std::string script;
    std::getline(std::getline(command, program, '\0'), script, '\0');
    if (program.starts_with("slurmstepd")) return program.find(".batch]") != std::string::npos;
    // Where other users' processes are hidden, that one is too.
    if (("/" + program).ends_with("/salloc") || script.ends_with("/slurm_script")) return true;
    std::ifstream status(folder + "/status");
    for (std::string word; status >> word && word != "PPid:";) continue;
    if (!(status >> pid)) break;
  }
  return false;
}

std::optional<Placement> slurm_placement() {
  const auto counts = env_text("SLURM_STEP_TASKS_PER_NODE");
  const auto node = env_integer("SLURM_NODEID");
  auto placement =
      make_placement(env_integer("SLURM_PROCID"), slurm_step_tasks(), env_integer("SLURM_LOCALID"),
                     counts && node ? slurm_count_for_node(*counts, *node) : std::nullopt);
  if (!placement) return placement;
  placement->spread = counts.value_or("");
  std::istringstream ranks(env_text("SLURM_GTIDS").value_or(""));
  for (int rank = 0; ranks >> rank; ranks.ignore()) placement->host_ranks.push_back(rank);
  return placement;
}

}  // namespace

std::optional<Placement> task_placement() {
  auto mpi = make_placement(
      env_integer("OMPI_COMM_WORLD_RANK"), env_integer("OMPI_COMM_WORLD_SIZE"),
      env_integer("OMPI_COMM_WORLD_LOCAL_RANK"), env_integer("OMPI_COMM_WORLD_LOCAL_SIZE"));
  // srun --mpi=pmi2 sets the first two as well, but not the others.
  if (!mpi && env_text("MPI_LOCALRANKID")) {
    mpi = make_placement(env_integer("PMI_RANK"), env_integer("PMI_SIZE"),
                         env_integer("MPI_LOCALRANKID"), env_integer("MPI_LOCALNRANKS"));
  }
  return mpi ? mpi : slurm_placement();
}

std::optional<Placement> launcher_placement() {
  auto outer = task_placement();
  auto torch = make_placement(env_integer("RANK"), env_integer("WORLD_SIZE"),
                              env_integer("LOCAL_RANK"), env_integer("LOCAL_WORLD_SIZE"));
  if (!torch) return outer;
  if (env_text("TORCHELASTIC_RUN_ID")) {
    set_consecutive_ranks(*torch);
  } else if (outer && outer->local && outer->world_size == torch->world_size) {
    // Scripts often derive RANK and WORLD_SIZE from the launcher's own variables.
    outer->rank = torch->rank;
    return outer;
  }
  return torch;
}

std::optional<int> slurm_step_tasks() {
  // sbatch and salloc pass on the variables of a step that they are called from.
  if (env_text("SLURM_STEP_LAUNCHER_PORT")) {
    static const bool is_outside = is_outside_steps();
    if (is_outside) return std::nullopt;
  }
  return env_integer("SLURM_STEP_NUM_TASKS");
}

std::optional<int> slurm_count_for_node(std::string_view counts, int node) {
  const char* at = counts.data();
  const char* end = at + counts.size();
  while (at < end) {
    int count = 0;
    int repeats = 1;
    const auto [rest, error] = std::from_chars(at, end, count);
    if (error != std::errc()) break;
    if (std::string_view(rest, end).starts_with("(x")) std::from_chars(rest + 2, end, repeats);
    if (node < repeats) return count;
    node -= repeats;
    at = std::find(rest, end, ',');
    if (at < end) ++at;
  }
  return std::nullopt;
}

}  // namespace stoker
