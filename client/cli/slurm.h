#pragma once

#include <optional>
#include <string>
#include <vector>

namespace stoker {

/// Whether this is a batch script's or salloc's shell, from which steps are started. Within a step,
/// the launcher has placed this process already.
bool can_start_slurm_steps();
/// Of all its components, if it is heterogeneous.
int slurm_job_nodes();
/// Such as "22.05.8". Nothing without srun.
std::optional<std::string> slurm_version();
bool slurm_offers_pmix();

/// The values of srun's --mpi that may suit the daemons: the user's, the site's, then the usual.
std::vector<std::string> slurm_mpi_types();
/// NVML sees only the GPUs of its step, which before 22.05 would take them from the trainers.
bool can_share_slurm_gpus();
/// The words that start the command once on each node, beside the trainers.
std::vector<std::string> daemon_step_words(const std::string& mpi_type, bool with_gpus,
                                           const std::vector<std::string>& command);
/// Has the daemons of JOB.STEP stop at once. Throws ServiceError.
void stop_slurm_step(const std::string& step);

}  // namespace stoker
