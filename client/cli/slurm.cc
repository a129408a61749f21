#include "client/cli/slurm.h"

#include <cstdio>
#include <memory>

#include "client/src/child.h"
#include "client/src/host_program.h"
#include "common/environment.h"
#include "common/fail.h"
#include "common/launcher.h"

namespace stoker {

bool can_start_slurm_steps() {
  // What salloc opens on a compute node is a step in name only, and has this number.
  const bool is_interactive = env_text("SLURM_STEP_ID") == "4294967290";
  return env_text("SLURM_JOB_ID") && (!slurm_step_tasks() || is_interactive);
}

int slurm_job_nodes() { return env_integer("SLURM_JOB_NUM_NODES").value_or(1); }

bool slurm_offers_pmix() { return std::system("srun --mpi=list 2>&1 | grep -q pmix") == 0; }

std::vector<std::string> daemon_step_words(bool with_pmix) {
  std::vector<std::string> words{"env"};
  // What the job asks for each trainer does not hold for the daemon.
  for (const char* name :
       {"SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_CPUS_PER_GPU",
        "SLURM_GPUS", "SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_SOCKET", "SLURM_GPUS_PER_TASK",
        "SLURM_GPU_BIND", "SLURM_MEM_PER_GPU", "SLURM_NTASKS_PER_CORE", "SLURM_NTASKS_PER_GPU",
        "SLURM_NTASKS_PER_SOCKET", "SLURM_DISTRIBUTION", "SLURM_EXACT"}) {
    words.insert(words.end(), {"-u", name});
  }
  const std::string nodes = std::to_string(slurm_job_nodes());
  words.insert(words.end(), {"srun", "--job-name=stokerd", with_pmix ? "--mpi=pmix" : "--mpi=none",
                             "--nodes=" + nodes, "--ntasks=" + nodes, "--ntasks-per-node=1",
                             "--overlap", "--whole", "--cpu-bind=none", "--gres=none", "--mem=0",
                             "--kill-on-bad-exit=1", "--wait=0", "--export=ALL"});
  return words;
}

void stop_slurm_step(const std::string& step) {
  Child scancel({"scancel", "--signal=QUIT", "--", step}, {});
  if (!poll_for(Seconds(60), [&] { return scancel.exit_code().has_value(); }) ||
      scancel.exit_code() != 0) {
    fail<ServiceError>("scancel did not reach the daemons of step {}", step);
  }
}

}  // namespace stoker
