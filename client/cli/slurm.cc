#include "client/cli/slurm.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <sstream>

#include "client/src/connection/child.h"
#include "common/environment.h"
#include "common/fail.h"
#include "common/launcher.h"

namespace stoker {
namespace {

/// The nodes that one part of a job adds to those of the earlier parts.
struct Component {
  int nodes = 0;
  /// srun's options for them. None for a job of one part.
  std::vector<std::string> selection;
};

std::vector<Component> job_components() {
  const int count = env_integer("SLURM_HET_SIZE").value_or(1);
  std::vector<Component> components;
  std::set<std::string> taken;
  for (int group = 0; count > 1 && group < count; ++group) {
    const auto list = env_text(fmt::format("SLURM_JOB_NODELIST_HET_GROUP_{}", group).c_str());
    std::istringstream hosts(list ? output_of({"scontrol", "show", "hostnames", *list}).value_or("")
                                  : "");
    std::vector<std::string> added;
    for (std::string host; hosts >> host;) {
      if (taken.insert(host).second) added.push_back(host);
    }
    if (added.empty()) continue;
    components.push_back({static_cast<int>(added.size()),
                          {fmt::format("--het-group={}", group),
                           fmt::format("--nodelist={}", fmt::join(added, ","))}});
  }
  if (components.empty()) return {{env_integer("SLURM_JOB_NUM_NODES").value_or(1)}};
  return components;
}

/// Where the job asks for GPUs by the task or in all, a step gets only some unless it asks by the
/// node. That takes nodes with equally many.
std::optional<int> gpus_on_every_node() {
  const auto here = env_integer("SLURM_GPUS_ON_NODE");
  // A type may stand before the count.
  const std::string total = env_text("SLURM_GPUS").value_or("");
  const int nodes = env_integer("SLURM_JOB_NUM_NODES").value_or(1);
  const bool is_even =
      env_text("SLURM_GPUS_PER_TASK")
          ? env_text("SLURM_TASKS_PER_NODE").value_or(",").find(',') == std::string::npos
          : here && total.substr(total.rfind(':') + 1) == std::to_string(*here * nodes);
  return is_even ? here : std::nullopt;
}

/// What the job asks for each trainer does not hold for the daemon, and neither does what MPI was
/// told in a step that the job was submitted from.
bool is_not_for_daemons(const std::string& variable) {
  const std::string name = variable.substr(0, variable.find("_HET_GROUP_"));
  const std::set<std::string_view> requests{"SLURM_CPUS_PER_TASK",
                                            "SRUN_CPUS_PER_TASK",
                                            "SLURM_TRES_PER_TASK",
                                            "SLURM_CPUS_PER_GPU",
                                            "SLURM_GPUS",
                                            "SLURM_GPUS_PER_NODE",
                                            "SLURM_GPUS_PER_SOCKET",
                                            "SLURM_GPUS_PER_TASK",
                                            "SLURM_GPU_BIND",
                                            "SLURM_TRES_BIND",
                                            "SLURM_MEM_PER_GPU",
                                            "SLURM_NTASKS_PER_CORE",
                                            "SLURM_NTASKS_PER_GPU",
                                            "SLURM_NTASKS_PER_SOCKET",
                                            "SLURM_DISTRIBUTION",
                                            "SLURM_EXACT",
                                            "PMI_FD",
                                            "PMI_JOBID",
                                            "PMI_RANK",
                                            "PMI_SIZE",
                                            "PALS_RANKID",
                                            "PMIX_RANK",
                                            "PMIX_NAMESPACE"};
  return requests.contains(name);
}

std::vector<std::string> environment_names() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    names.emplace_back(*entry, std::strcspn(*entry, "="));
  }
  return names;
}

std::string srun_mpi_list() { return output_of({"srun", "--mpi=list"}).value_or(""); }

}  // namespace

bool can_start_slurm_steps() {
  // What salloc opens on a compute node is a step in name only, and has this number.
  const bool is_interactive = env_text("SLURM_STEP_ID") == "4294967290";
  return env_text("SLURM_JOB_ID") && (!slurm_step_tasks() || is_interactive);
}

std::optional<std::string> slurm_version() {
  std::istringstream words(output_of({"srun", "--version"}).value_or(""));
  std::string word;
  while (words >> word && std::isdigit(static_cast<unsigned char>(word[0])) == 0) continue;
  return words ? std::optional(word) : std::nullopt;
}

bool slurm_offers_pmix() { return srun_mpi_list().find("pmix") != std::string::npos; }

int slurm_job_nodes() {
  int nodes = 0;
  for (const Component& component : job_components()) nodes += component.nodes;
  return nodes;
}

std::vector<std::string> slurm_mpi_types() {
  std::istringstream settings(output_of({"scontrol", "show", "config"}).value_or(""));
  std::string site_default;
  while (settings >> site_default && site_default != "MpiDefault") continue;
  if (!(settings >> site_default >> site_default)) site_default.clear();

  const std::string offered = srun_mpi_list();
  std::vector<std::string> types;
  for (const std::string& type : {env_text("SLURM_MPI_TYPE").value_or(""), site_default,
                                  std::string("pmix"), std::string("pmi2")}) {
    if (!type.empty() && type != "none" && offered.find(type) != std::string::npos &&
        std::ranges::count(types, type) == 0) {
      types.push_back(type);
    }
  }
  return types;
}

bool can_share_slurm_gpus() {
  const auto names_gpus = [](const std::string& name) {
    return name.starts_with("SLURM_") && name.find("GPUS") != name.npos;
  };
  return std::ranges::any_of(environment_names(), names_gpus) && slurm_version() >= "22.05";
}

std::vector<std::string> daemon_step_words(const std::string& mpi_type, bool with_gpus,
                                           const std::vector<std::string>& command) {
  std::vector<std::string> words{"env"};
  for (const std::string& name : environment_names()) {
    if (is_not_for_daemons(name)) words.insert(words.end(), {"-u", name});
  }
  words.insert(words.end(), {"srun", "--mpi=" + mpi_type, "--kill-on-bad-exit=1", "--wait=0"});
  const std::vector<Component> components = job_components();
  for (const Component& component : components) {
    if (&component != components.data()) words.emplace_back(":");
    words.insert(words.end(), component.selection.begin(), component.selection.end());
    const std::string nodes = std::to_string(component.nodes);
    words.insert(words.end(), {"--job-name=stokerd", "--nodes=" + nodes, "--ntasks=" + nodes,
                               "--ntasks-per-node=1", "--overlap", "--whole", "--cpu-bind=none",
                               "--mem=0", "--export=ALL"});
    if (!with_gpus) words.emplace_back("--gres=none");
    if (const auto gpus = gpus_on_every_node(); with_gpus && gpus && components.size() == 1) {
      words.push_back(fmt::format("--gpus-per-node={}", *gpus));
    }
    words.insert(words.end(), command.begin(), command.end());
  }
  return words;
}

void stop_slurm_step(const std::string& step) {
  if (!output_of({"scancel", "--signal=QUIT", "--", step})) {
    fail<ServiceError>("scancel did not reach the daemons of step {}", step);
  }
}

}  // namespace stoker
