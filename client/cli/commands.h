#pragma once

// Each command returns the program's exit code, or throws.

#include <optional>
#include <string>
#include <vector>

namespace stoker {

/// The command has worked, and found something amiss.
inline constexpr int kFoundFault = 1;
inline constexpr int kBadUsage = 2;
inline constexpr int kFailed = 3;

struct RunOptions {
  std::optional<std::string> service;
  std::vector<std::string> daemon_flags;
  std::vector<std::string> command;
};

/// Starts daemons, runs the command while it keeps them up, ends them, and returns its exit code.
int run_with_daemons(const RunOptions& options);

/// Ends a service on all its nodes.
int stop_service(const std::string& service);

struct StatusOptions {
  /// A name or a Slurm job's id. Without one, all of the user's on this host.
  std::optional<std::string> service;
  bool as_json = false;
  bool as_url = false;
  double interval_seconds = 1;
  /// 0 for no end.
  int count = 0;
};

int show_status(const StatusOptions& options);
int show_top(const StatusOptions& options);

/// How a dataset is read. Most are the arguments of the same names in Python.
struct DatasetFlags {
  std::string labels;
  std::string root;
  std::string image;
  std::vector<std::string> label;
  bool has_no_label = false;
  std::string label_separator;
  std::string text;
  std::string mask;
  std::vector<std::string> classes;
  std::string image_suffix;
  std::string mask_suffix;
  std::vector<std::string> mask_values;
  std::optional<int> mask_fill;

  bool operator==(const DatasetFlags&) const = default;
};

/// A dataset and what to do with its samples.
struct WorkloadOptions {
  std::string dataset;
  DatasetFlags flags;
  std::string preset;
  std::string pipeline;
  std::optional<std::string> service;
  bool as_json = false;
};

int check_dataset(const WorkloadOptions& options);

struct PreviewOptions {
  std::string output;
  int count = 32;
  std::uint64_t seed = 0;
};

int preview_dataset(const WorkloadOptions& work, const PreviewOptions& options);

/// An empty list stands for the pipeline's value, or under `sweep` for a few usual ones.
struct BenchOptions {
  std::vector<int> threads;
  std::vector<int> ranks;
  std::vector<int> batch_sizes;
  std::vector<int> prefetch_factors;
  std::vector<int> pinning;
  bool sweep = false;
  std::string cache = "none";
  std::optional<std::string> device;
  double seconds = 2;
  std::optional<double> target;
};

int bench_dataset(const WorkloadOptions& work, const BenchOptions& options);

int run_doctor(bool as_json);

struct BuildMpiOptions {
  std::string compiler = "mpicc";
  /// Default: where the daemon looks for it.
  std::string output;
};

/// Compiles the daemon's MPI module, from sources that are within this program.
int build_mpi_module(const BuildMpiOptions& options);

}  // namespace stoker
