#include "server/cluster/launch.h"

#include <unistd.h>

#include "common/environment.h"
#include "common/launcher.h"

namespace stoker::cluster {

Launch Launch::from_environment() {
  Launch launch;
  launch.offers_mpi = env_text("OMPI_COMM_WORLD_SIZE") || env_text("PMIX_RANK") ||
                      env_text("PMI_RANK") || env_text("PALS_RANKID");
  const auto task = task_placement();
  if (!task) return launch;
  const auto local = task->local.value_or(Placement::Local());
  const bool is_slurm_task = env_integer("SLURM_TASK_PID") == getpid();
  // One of a node's trainers may have started a daemon for them all.
  if (!launch.offers_mpi && !is_slurm_task && local.size > 1) return launch;

  launch.membership = {task->rank, task->world_size, local.rank, local.size};
  if (is_slurm_task) {
    launch.slurm_step =
        env_text("SLURM_JOB_ID").value_or("") + "." + env_text("SLURM_STEP_ID").value_or("");
  }
  return launch;
}

}  // namespace stoker::cluster
