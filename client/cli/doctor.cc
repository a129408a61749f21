#include <fcntl.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "client/cli/commands.h"
#include "client/cli/machine.h"
#include "client/cli/slurm.h"
#include "client/cli/terminal.h"
#include "client/src/connection/private_daemon.h"
#include "client/src/staging/stager.h"
#include "common/environment.h"
#include "common/gpus.h"
#include "common/text.h"
#include "proto/reports.pb.h"

namespace stoker {
namespace {

class Doctor {
 public:
  proto::DoctorReport examine() && {
    if (const auto machine = ask_daemon()) {
      check_cpus(*machine);
      check_memory(*machine);
      check_disk_cache(*machine);
      check_mpi(*machine);
    }
    check_gpus();
    check_slurm();
    check_cache_folder();
    return std::move(report_);
  }

 private:
  void add(const char* name, const char* level, const std::string& finding,
           const std::string& remedy = "") {
    proto::DoctorReport::Check& check = *report_.add_checks();
    check.set_name(name);
    check.set_level(level);
    check.set_finding(as_text(finding));
    check.set_remedy(remedy);
  }

  /// It is `level`, with the remedy, only if `is_amiss`.
  void add_if(bool is_amiss, const char* name, const char* level, const std::string& finding,
              const std::string& remedy) {
    add(name, is_amiss ? level : "ok", finding, is_amiss ? remedy : "");
  }

  std::optional<proto::Machine> ask_daemon() {
    auto machine = ask_daemon_about_machine();
    add_if(!machine, "stokerd", "problem", daemon_program() + (machine ? "" : " does not run"),
           "Put stokerd on PATH, or name it in STOKER_DAEMON, and start it by hand to see its "
           "message.");
    return machine;
  }

  void check_cpus(const proto::Machine& machine) {
    add_if(machine.usable_cpus() == 1 && machine.cpus() > 1, "CPUs", "problem",
           fmt::format("{} of {} are usable, on {} NUMA node(s)", machine.usable_cpus(),
                       machine.cpus(), machine.numa_nodes()),
           "Ask for more with srun's --cpus-per-task, or pass --bind-to none to mpirun.");
    const std::string& level = machine.vector_level();
    const bool is_wide = level.starts_with("AVX") || level.starts_with("NEON");
    add_if(!is_wide, "vectors", "note", level == "AVX3" ? "AVX-512" : level,
           "Decoding is much faster with AVX2; in a virtual machine, pass the host's CPU type on.");
  }

  void check_memory(const proto::Machine& machine) {
    constexpr double kLeastBytes = 2e9;
    const double allocated = machine.memory_allocated_bytes();
    add_if(
        machine.cache_bytes() < kLeastBytes / 4, "memory", "problem",
        fmt::format("{:.1f} GB available of a limit of {:.1f}{}; the cache would take up to {:.2f}",
                    machine.memory_available_bytes() / 1e9, machine.memory_limit_bytes() / 1e9,
                    allocated > 0 ? fmt::format(", and Slurm grants {:.1f}", allocated / 1e9) : "",
                    machine.cache_bytes() / 1e9),
        "Ask for more with sbatch's --mem: each loader's ring takes about 0.3 GB.");
  }

  void check_disk_cache(const proto::Machine& machine) {
    constexpr const char* kName = "disk cache";
    constexpr const char* kRemedy = "Point STOKER_DISK_CACHE at a folder on the node's own disk.";
    const proto::DiskCacheStatus& disk = machine.disk_cache();
    if (!machine.has_disk_cache()) {
      return add(kName, "ok",
                 "none; for data larger than memory, name a folder in STOKER_DISK_CACHE");
    }
    if (!disk.problem().empty())
      return add(kName, "problem", disk.folder() + ": " + disk.problem(), kRemedy);
    const std::string finding =
        fmt::format("{} holds {:.1f} GB of at most {:.1f}, and {:.1f} are free", disk.folder(),
                    disk.size_bytes() / 1e9, disk.capacity_bytes() / 1e9, disk.free_bytes() / 1e9);
    if (disk.is_on_shared_file_system())
      return add(kName, "problem", finding + ", but on a shared file system", kRemedy);
    if (disk.is_in_memory())
      return add(kName, "note", finding + ", but in memory, which counts against the job's",
                 kRemedy);
    add_if(disk.capacity_bytes() > disk.size_bytes() + disk.free_bytes(), kName, "note", finding,
           "The disk will be full first; lower STOKER_DISK_CACHE_SIZE to leave room for others.");
  }

  void check_mpi(const proto::Machine& machine) {
    if (!machine.mpi_library().empty()) {
      const std::string& module = machine.mpi_module();
      return add("MPI", "ok", machine.mpi_library() + (module.empty() ? "" : " through " + module));
    }
    if (env_text("STOKER_MPI_MODULE")) {
      return add("MPI", "problem", machine.mpi_obstacle(),
                 "It must name a file that `stoker build-mpi -o FILE` has made.");
    }
    add("MPI", slurm_job_nodes() > 1 ? "problem" : "note", machine.mpi_obstacle(),
        "Each node then reads all files for itself. Load the cluster's MPI, as with `module load "
        "openmpi`. If it is still not found, run `stoker build-mpi` once.");
  }

  void check_gpus() {
    const std::vector<proto::Gpu> gpus = read_gpus();
    for (const proto::Gpu& gpu : gpus) {
      add("GPU", "ok",
          fmt::format("{}: {}, capability {}, {:.0f} GB, driver {}", gpu.index(), gpu.name(),
                      gpu.capability(), gpu.memory_bytes() / 1e9, gpu.driver()));
    }
    const std::string reason = why_no_gpu();
    const bool is_expected =
        !gpus.empty() || env_text("SLURM_JOB_GPUS") || env_text("SLURM_STEP_GPUS");
    add_if(!reason.empty(), "CUDA", is_expected ? "problem" : "note",
           reason.empty() ? fmt::format("{} GPU(s) can be used", gpu_count()) : reason,
           gpus.empty() ? "Batches can only arrive on the host. For a GPU, run on a node that has "
                          "one, as with `srun --gpus=1 stoker doctor`."
                        : "Check CUDA_VISIBLE_DEVICES, and build Stoker with a CUDA that the "
                          "driver supports: 12 from driver 525, and 13 from 580.");
  }

  void check_slurm() {
    const auto version = slurm_version();
    if (!version) {
      add("Slurm", env_text("SLURM_JOB_ID") ? "problem" : "note",
          "srun is not on PATH, or does not work",
          "`stoker run` needs it within a job; in a container, start stokerd from outside.");
      return;
    }
    std::vector<std::string> variables{"version " + *version};
    for (const char* name :
         {"SLURM_JOB_ID", "SLURM_JOB_NUM_NODES", "SLURM_NTASKS", "SLURM_TASKS_PER_NODE",
          "SLURM_JOB_CPUS_PER_NODE", "SLURM_CPUS_PER_TASK", "SLURM_TRES_PER_TASK",
          "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID",
          "SLURM_RESTART_COUNT"}) {
      if (const auto value = env_text(name))
        variables.push_back(fmt::format("{}={}", name, *value));
    }
    if (!env_text("SLURM_JOB_ID")) variables.emplace_back("not within a job");
    add("Slurm", "ok", fmt::format("{}", fmt::join(variables, ", ")));

    const std::string tres = env_text("SLURM_TRES_PER_TASK").value_or("");
    const auto cpus = env_text("SLURM_CPUS_PER_TASK");
    if (const std::size_t at = tres.find("cpu");
        cpus && at != tres.npos &&
        std::atoi(tres.substr(at + 3).erase(0, 1).c_str()) != std::atoi(cpus->c_str())) {
      add("Slurm", "problem",
          "SLURM_CPUS_PER_TASK and SLURM_TRES_PER_TASK disagree, which srun refuses",
          "Unset one of them, and pass --cpus-per-task to srun.");
    } else if (env_text("SLURM_JOB_ID") && !cpus && !env_text("SLURM_CPUS_PER_GPU")) {
      add("Slurm", "note", "the job does not ask for CPUs, so each task may get just one",
          "Add --cpus-per-task to the job.");
    }
    const bool has_pmix = slurm_offers_pmix();
    add_if(!has_pmix, "PMIx", slurm_job_nodes() > 1 ? "problem" : "note",
           has_pmix ? "srun offers it" : "`srun --mpi=list` does not name it",
           "Unless Stoker's MPI starts from PMI-2 or the site's default, each node reads for "
           "itself. Ask the cluster's administrators for Slurm's PMIx plugin, or start stokerd "
           "with mpirun.");
  }

  void check_cache_folder() {
    const std::filesystem::path folder = user_cache_folder();
    std::error_code ignored;
    std::filesystem::create_directories(folder, ignored);
    const bool is_writable = access(folder.c_str(), W_OK) == 0;
    add_if(!is_writable, "cache folder", "problem",
           folder.string() + (is_writable ? "" : " cannot be written"),
           "Listings are not saved, and `stoker status` finds nothing. Point XDG_CACHE_HOME at a "
           "folder that all nodes can write.");
  }

  proto::DoctorReport report_;
};

}  // namespace

int run_doctor(bool as_json) {
  const proto::DoctorReport report = Doctor().examine();
  if (as_json) print_json(report);
  for (const auto& check : report.checks()) {
    if (as_json) break;
    fmt::print("{:<8} {:<13} {}\n", check.level(), check.name(), printable(check.finding()));
    if (!check.remedy().empty()) fmt::print("{:<22} {}\n", "", check.remedy());
  }
  const auto is_problem = [](const auto& check) { return check.level() == "problem"; };
  return std::ranges::any_of(report.checks(), is_problem) ? kFoundFault : EXIT_SUCCESS;
}

}  // namespace stoker
