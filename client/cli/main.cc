#include <CLI/CLI.hpp>

#include "client/cli/commands.h"
#include "client/cli/dataset_flags.h"
#include "client/cli/terminal.h"
#include "client/src/connection/host_program.h"
#include "common/service_socket.h"
#include "stoker/error.h"

namespace stoker {
namespace {

/// Reads the command line, and runs the command that it names.
class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", STOKER_VERSION);
    app_.require_subcommand(1);
    app_.footer(
        "Exit codes: 0 all is well; 1 the command found a problem, such as a damaged file;\n"
        "2 bad arguments or input; 3 it failed. `stoker run` returns its command's.");
    add_run();
    add_status();
    add_top();
    add_stop();
    add_check();
    add_preview();
    add_bench();
    add_doctor();
    add_build_mpi();
  }

  int run(int argc, char** argv) {
    // The words of the command to run are not ours to read.
    if (argc > 1 && argv[1] == std::string_view("run")) {
      char** const dashes = std::find(argv, argv + argc, std::string_view("--"));
      if (dashes != argv + argc) launch_.command.assign(dashes + 1, argv + argc);
      argc = static_cast<int>(dashes - argv);
    }
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? EXIT_SUCCESS : kBadUsage;
    }
    return exit_code_;
  }

 private:
  CLI::App& add_command(const char* name, const char* summary, std::function<int()> action) {
    CLI::App& command = *app_.add_subcommand(name, summary);
    command.callback([this, action = std::move(action)] { exit_code_ = action(); });
    return command;
  }

  static CLI::Option* add_service(CLI::App& command, std::optional<std::string>& service,
                                  const char* help) {
    return command.add_option("--service", service, help)->type_name("NAME");
  }

  void add_run() {
    CLI::App& run = add_command("run", "Run a command, with daemons beside it", [this] {
      if (launch_.command.empty()) throw CLI::RequiredError("`-- COMMAND`");
      return run_with_daemons(launch_);
    });
    run.footer(
        "stoker run -- python train.py\nstoker run -- srun python train.py   # in a Slurm job");
    add_service(
        run, launch_.service,
        "Runs with one name share their daemons. Default: STOKER_SERVICE, else daemons of its own");
    for (const auto& [name, type, help] :
         {std::tuple{"--threads", "N", "Each daemon's workers"},
          {"--cache-size", "BYTES", "Each daemon's cache, such as 20G"},
          {"--disk-cache", "DIR", "A folder on each node's own disk, for files to be kept in"},
          {"--disk-cache-size", "BYTES", "The most that it holds, such as 500G"},
          {"--peer-threads", "INT", "Each daemon's threads for files from and to the others"},
          {"--control", "HOST:PORT", "0.0.0.0:0 lets a login node ask"},
          {"--stats-csv", "FILE", "Add a row for each stream every second"}}) {
      const auto pass_on = [this, flag = std::string(name)](const std::string& value) {
        launch_.daemon_flags.push_back(flag + "=" + value);
      };
      run.add_option_function<std::string>(name, pass_on, help)->type_name(type);
    }
  }

  CLI::Option* add_status_options(CLI::App& command) {
    command
        .add_option("--service,--job", status_.service,
                    "A service's name or a Slurm job's id. Default: STOKER_SERVICE, else all")
        ->type_name("NAME");
    return command.add_flag("--json", status_.as_json, "Print JSON");
  }

  void add_status() {
    CLI::App& status = add_command("status", "Tell why the GPUs wait, with each rank's figures",
                                   [this] { return show_status(status_); });
    CLI::Option* json = add_status_options(status);
    status
        .add_flag("--url", status_.as_url, "Print the live page's address, which holds the token")
        ->excludes(json);
  }

  void add_top() {
    CLI::App& top =
        add_command("top", "Show the status again and again", [this] { return show_top(status_); });
    add_status_options(top);
    top.add_option("--interval", status_.interval_seconds, "Seconds")
        ->check(CLI::Range(0.1, 3600.0).description(""))
        ->capture_default_str();
    top.add_option("--count", status_.count, "End after so many")->check(at_most(1 << 30));
  }

  void add_stop() {
    CLI::App& stop = add_command("stop", "End a service on all its nodes", [this] {
      return stop_service(
          status_.service.value_or(service_of_slurm_job().value_or(kDefaultService)));
    });
    add_service(stop, status_.service, "Default: STOKER_SERVICE, else the Slurm job's id");
  }

  void add_dataset_flags(CLI::App& group) {
    DatasetFlags& flags = work_.flags;
    const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
      return group.add_option(name, value, help)->type_name(type)->allow_extra_args(false);
    };
    add("--labels", flags.labels, "FILE", "IDX or .npy labels, or a folder of masks");
    add("--root", flags.root, "FOLDER", "Of a table's paths. Default: its own");
    add("--image", flags.image, "COLUMN",
        "A title, a number from 0, a pattern such as '{id}.png', or a shard's member");
    CLI::Option* label =
        add("--label", flags.label, "COLUMN,...", "Or a shard's member")->delimiter(',');
    group
        .add_flag("--no-label", flags.has_no_label,
                  "For a table, shards, or all images below a folder")
        ->excludes(label);
    add("--label-separator", flags.label_separator, "TEXT", "Between the names in a table's cell");
    add("--text", flags.text, "COLUMN", "Of captions, or a shard's member");
    add("--mask", flags.mask, "COLUMN", "Of masks, or a pattern, or a folder's masks");
    add("--classes", flags.classes, "NAME,...", "Of a table or shards, in their order")
        ->delimiter(',');
    add("--image-suffix", flags.image_suffix, "TEXT",
        "In a folder with masks, such as _leftImg8bit.png");
    add("--mask-suffix", flags.mask_suffix, "TEXT", "Such as _gtFine_labelIds.png");
    add("--mask-values", flags.mask_values, "VALUE:CLASS,...",
        "Such as 0:0,255:1 or '#000000:0,#800000:1'")
        ->delimiter(',');
    add("--mask-fill", flags.mask_fill, "CLASS", "Of area that a transform adds. Default: 255");
  }

  CLI::Option* add_work_options(CLI::App& command, const std::string& default_preset) {
    command.add_option("DATASET", work_.dataset,
                       "A folder, a table, tar shards, or .npy or IDX images");
    add_dataset_flags(*command.add_option_group("How DATASET is read"));
    CLI::Option* preset =
        command
            .add_option("--preset", work_.preset,
                        "ImageNet's usual transforms, or none. Default: " + default_preset)
            ->check(CLI::IsMember({"train", "eval", "none"}));
    command.add_option("--pipeline", work_.pipeline, "From a loader's save_pipeline()")
        ->type_name("FILE")
        ->excludes(preset);
    command.add_flag("--json", work_.as_json, "Print JSON");
    return add_service(command, work_.service, "Use this daemon");
  }

  void add_check() {
    add_work_options(
        add_command("check", "Decode every sample; list damage, classes, sizes and formats",
                    [this] { return check_dataset(work_); }),
        "none");
  }

  void add_preview() {
    CLI::App& preview =
        add_command("preview", "Write a contact sheet of augmented samples and their labels",
                    [this] { return preview_dataset(work_, preview_); });
    add_work_options(preview, "train");
    preview.add_option("-o,--output", preview_.output, "A PNG file")->type_name("FILE")->required();
    preview.add_option("--count", preview_.count, "Samples")
        ->check(at_most(256))
        ->capture_default_str();
    preview.add_option("--seed", preview_.seed, "Of the choice and the augmentation")
        ->capture_default_str();
  }

  void add_bench() {
    CLI::App& bench = add_command("bench", "Measure what this machine can deliver",
                                  [this] { return bench_dataset(work_, bench_); });
    CLI::Option* service = add_work_options(bench, "train");
    const auto add_list = [&](const char* name, std::vector<int>& values, const char* help) {
      return bench.add_option(name, values, help)
          ->delimiter(',')
          ->allow_extra_args(false)
          ->type_name("N,N");
    };
    bench.add_flag("--sweep", bench_.sweep, "Try a few values of each setting that is not given");
    add_list("--threads", bench_.threads, "The daemon's workers")
        ->check(at_most(4096))
        ->excludes(service);
    add_list("--ranks", bench_.ranks, "Trainers")->check(at_most(64));
    add_list("--batch-size", bench_.batch_sizes, "For each rank")->check(at_most(1 << 20));
    add_list("--prefetch", bench_.prefetch_factors, "prefetch_factor")->check(at_most(1024));
    add_list("--pin", bench_.pinning, "pin_memory, as 0 or 1")
        ->check(CLI::Range(0, 1).description(""));
    bench.add_option("--cache", bench_.cache, "Any but none is filled by an epoch first")
        ->check(CLI::IsMember({"none", "index", "encoded", "packed", "auto"}))
        ->capture_default_str();
    bench.add_option("--device", bench_.device, "Default: the pipeline's, else cpu")
        ->check(CLI::IsMember({"cpu", "cuda"}));
    bench.add_option("--seconds", bench_.seconds, "For each trial")
        ->check(CLI::Range(0.01, 3600.0).description(""))
        ->capture_default_str();
    bench.add_option("--target", bench_.target, "Name the cheapest settings for so many samples/s")
        ->check(CLI::Range(0.0, 1e12).description(""));
  }

  void add_doctor() {
    add_command("doctor", "Examine CPUs, memory, GPUs, MPI and Slurm, and give remedies", [this] {
      return run_doctor(work_.as_json);
    }).add_flag("--json", work_.as_json, "Print JSON");
  }

  void add_build_mpi() {
    CLI::App& build = add_command("build-mpi", "Compile the daemon's module for the site's own MPI",
                                  [this] { return build_mpi_module(build_mpi_); });
    build.add_option("--mpicc", build_mpi_.compiler, "MPI's C compiler, such as cc on a Cray")
        ->type_name("PROGRAM")
        ->envname("MPICC")
        ->capture_default_str();
    build.add_option("-o,--output", build_mpi_.output, "Default: within this installation")
        ->type_name("FILE");
  }

  static CLI::Validator at_most(int limit) { return CLI::Range(1, limit).description(""); }

  CLI::App app_{"Starts, watches and tries out Stoker, which keeps GPUs fed.", "stoker"};
  int exit_code_ = EXIT_SUCCESS;
  RunOptions launch_{.service = service_from_environment()};
  StatusOptions status_{.service = service_from_environment()};
  WorkloadOptions work_;
  PreviewOptions preview_;
  BenchOptions bench_;
  BuildMpiOptions build_mpi_;
};

void complain(const std::string& message) {
  std::fprintf(stderr, "stoker: %s\n", printable(with_flags(message)).c_str());
}

}  // namespace
}  // namespace stoker

int main(int argc, char** argv) {
  stoker::hooks().warn = stoker::complain;
  stoker::show_listings();
  try {
    return stoker::CommandLine().run(argc, argv);
  } catch (const stoker::ConfigError& error) {
    stoker::complain(error.what());
    return stoker::kBadUsage;
  } catch (const std::exception& error) {
    stoker::complain(error.what());
    return stoker::kFailed;
  }
}
