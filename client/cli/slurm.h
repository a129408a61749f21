#pragma once

#include <optional>
#include <string>
#include <vector>

namespace stoker {

/// Whether this is a batch script's or salloc's shell, from which steps are started. Within a step,
/// the launcher has placed this process already.
bool can_start_slurm_steps();
int slurm_job_nodes();
/// Such as "22.05.8". Nothing without srun.
std::optional<std::string> slurm_version();
bool slurm_offers_pmix();

/// The words that go before stokerd to start one on each node, beside the trainers.
std::vector<std::string> daemon_step_words(bool with_pmix);

/// Has the daemons of JOB.STEP stop at once. Throws ServiceError.
void stop_slurm_step(const std::string& step);

}  // namespace stoker
