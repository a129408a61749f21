#include "client/cli/slurm.h"

#include <sstream>

#include "client/src/child.h"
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

std::optional<std::string> slurm_version() {
  std::istringstream words(output_of({"srun", "--version"}).value_or(""));
  std::string word;
  while (words >> word && std::isdigit(static_cast<unsigned char>(word[0])) == 0) continue;
  return words ? std::optional(word) : std::nullopt;
}

bool slurm_offers_pmix() {
  return output_of({"srun", "--mpi=list"}).value_or("").find("pmix") != std::string::npos;
}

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
  if (!output_of({"scancel", "--signal=QUIT", "--", step})) {
    fail<ServiceError>("scancel did not reach the daemons of step {}", step);
  }
}

}  // namespace stoker
