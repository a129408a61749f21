#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "client/cli/commands.h"
#include "common/service_socket.h"

namespace stoker {
namespace {

int run(int argc, char** argv) {
  std::optional<std::string> service = service_from_environment();
  bool as_json = false;
  CLI::App app("Talks to the Stoker daemons on this host.", "stoker");
  app.set_version_flag("--version", STOKER_VERSION);
  app.require_subcommand(1);

  int exit_code = EXIT_SUCCESS;
  RunOptions launch;
  CLI::App& run = *app.add_subcommand("run", "Run a command with daemons beside it");
  run.add_option("--service", service, "Default: STOKER_SERVICE, else the Slurm job's id")
      ->type_name("NAME");
  for (const std::string flag : {"--threads", "--cache-size", "--control"}) {
    run.add_option_function<std::string>(
        flag, [&, flag](const auto& value) { launch.daemon_flags.push_back(flag + "=" + value); },
        "As for stokerd");
  }
  run.callback([&] {
    launch.service = service;
    if (launch.command.empty()) throw CLI::RequiredError("`-- COMMAND`");
    exit_code = run_with_daemons(launch);
  });

  CLI::App& status = *app.add_subcommand("status", "Show each daemon's streams and throughput");
  status.add_option("--service", service, "Default: STOKER_SERVICE, else all of yours")
      ->type_name("NAME");
  status.add_flag("--json", as_json, "Print JSON");
  status.callback([&] { show_status(service, as_json); });

  CLI::App& stop = *app.add_subcommand("stop", "End a service on all its nodes");
  stop.add_option("--service", service, "Default: STOKER_SERVICE, else the Slurm job's id")
      ->type_name("NAME");
  stop.callback(
      [&] { stop_service(service.value_or(service_of_slurm_job().value_or(kDefaultService))); });

  // The command's words are not ours to read.
  char** const dashes = std::find(argv, argv + argc, std::string_view("--"));
  if (dashes != argv + argc) launch.command.assign(dashes + 1, argv + argc);
  CLI11_PARSE(app, static_cast<int>(dashes - argv), argv);
  return exit_code;
}

}  // namespace
}  // namespace stoker

int main(int argc, char** argv) {
  try {
    return stoker::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "stoker: %s\n", error.what());
    return EXIT_FAILURE;
  }
}
