#include <malloc.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <csignal>

#include "common/environment.h"
#include "common/fail.h"
#include "common/json.h"
#include "common/service_socket.h"
#include "server/remote/object_storage.h"
#include "server/service/daemon.h"
#include "server/service/machine.h"
#include "server/storage/storage.h"
#include "server/system/crash_note.h"
#include "server/system/resources.h"

namespace stoker {
namespace {

void prepare_process() {
  // Slurm's warning signals reach every step, and trainers still need batches to reach a
  // checkpoint.
  for (const int ignored : {SIGUSR1, SIGUSR2, SIGXCPU, SIGALRM}) std::signal(ignored, SIG_IGN);
  for (const int ignored : {SIGPIPE, SIGTTOU, SIGXFSZ}) std::signal(ignored, SIG_IGN);
  system::CrashNote::install();
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  // A small file should not cost a fresh mapping, and large ones must not linger in each arena.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  mallopt(M_TRIM_THRESHOLD, 4 << 20);
  // With an arena for each of hundreds of readers, the freed buffers would add up to 400 MB.
  mallopt(M_ARENA_MAX, std::clamp(system::usable_cpus(), 4, 8));
}

void split_address(const std::string& address, service::DaemonOptions& options) {
  const std::size_t colon = address.rfind(':');
  std::uint16_t port = 0;
  const char* end = address.data() + address.size();
  const auto read = std::from_chars(address.data() + (colon + 1), end, port);
  if (colon == std::string::npos || colon == 0 || read.ec != std::errc() || read.ptr != end) {
    fail<ConfigError>("--control is '{}', but must be HOST:PORT", address);
  }
  options.control_host =
      address.starts_with('[') ? address.substr(1, colon - 2) : address.substr(0, colon);
  options.control_port = port;
}

int run(int argc, char** argv) {
  service::DaemonOptions options{.service = service_from_environment().value_or(
                                     service_of_slurm_job().value_or(kDefaultService)),
                                 .cache_bytes = system::default_cache_bytes()};
  int threads = 0;
  std::string control = "127.0.0.1:0";
  CLI::App app("Reads, decodes and augments batches for the trainers on this node.", "stokerd");
  app.set_version_flag("--version", STOKER_VERSION);
  app.add_option("--service", options.service,
                 "The name that trainers ask for. Default: STOKER_SERVICE, else the Slurm job's id")
      ->type_name("NAME");
  app.add_option("--threads", threads, "Workers. Default: one per usable CPU")
      ->check(CLI::Range(1, 4096));
  app.add_option("--cache-size", options.cache_bytes,
                 "Such as 0, 500M or 20G. Default: a quarter of the memory that is available")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->type_name("BYTES")
      ->envname("STOKER_CACHE_SIZE");
  app.add_option("--disk-cache", options.disk.folder,
                 "A folder on this node's own disk, in which files are kept between jobs too")
      ->type_name("DIR")
      ->envname("STOKER_DISK_CACHE");
  app.add_option("--disk-cache-size", options.disk.size_bytes,
                 "Such as 500G. Default: half of what is free there")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->type_name("BYTES")
      ->envname("STOKER_DISK_CACHE_SIZE");
  int peer_threads = 1;
  app.add_option("--peer-threads", peer_threads,
                 "Threads that move files between daemons. Default: 1")
      ->check(CLI::Range(1, 16))
      ->envname("STOKER_PEER_THREADS");
  app.add_option("--control", control, "Where to answer HTTP. Default: loopback, a free port")
      ->type_name("HOST:PORT");
  app.add_option("--stats-csv", options.stats_csv, "Add a row for each stream every second")
      ->type_name("FILE");
  bool is_describing = false;
  app.add_flag("--describe", is_describing)->group("");
  bool is_private = false;
  bool is_alone = false;
  app.add_flag("--alone", is_alone)->group("");
  app.add_flag("--private", is_private)->group("");
  app.add_flag("--lifeline", options.has_lifeline)->group("");
  CLI11_PARSE(app, argc, argv);
  split_address(control, options);
  if (is_describing) {
    std::puts(to_json(service::describe_machine(options.disk)).c_str());
    return EXIT_SUCCESS;
  }

  if (is_private) {
    // It must not keep its trainer's files, pipes and GPUs open.
    close_inherited_descriptors();
    spdlog::set_level(spdlog::level::warn);
  }
  prepare_process();
  storage::mount_module();
  remote::mount_all();
  if (options.disk.size_bytes && options.disk.folder.empty())
    spdlog::warn("--disk-cache-size has no effect without --disk-cache");
  if (!is_private && !is_alone) options.launch = cluster::Launch::from_environment();
  options.launch.peer_threads = peer_threads;
  const int cpus = system::usable_cpus();
  if (threads > cpus) {
    spdlog::warn(
        "{} threads were asked for, but only {} CPU(s) are usable; check srun's -c, or "
        "mpirun's --bind-to none",
        threads, cpus);
  }
  options.threads = threads > 0 ? threads : system::cpus_of_this_process();
  service::Daemon(options).run();
}

}  // namespace
}  // namespace stoker

int main(int argc, char** argv) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("stokerd"));
  spdlog::set_pattern("%Y-%m-%d %T stokerd %l: %v");
  try {
    return stoker::run(argc, argv);
  } catch (const std::exception& error) {
    spdlog::error(error.what());
    return EXIT_FAILURE;
  }
}
