#pragma once

#include <optional>
#include <string>
#include <vector>

namespace stoker {

struct RunOptions {
  std::optional<std::string> service;
  std::vector<std::string> daemon_flags;
  std::vector<std::string> command;
};

/// Starts daemons, runs the command while it keeps them up, ends them, and returns its exit code.
int run_with_daemons(const RunOptions& options);

/// Reports this user's daemons on this host: those of one service, or else all.
void show_status(const std::optional<std::string>& service, bool as_json);

/// Ends a service on all its nodes, and waits for its daemon here to go.
void stop_service(const std::string& service);

}  // namespace stoker
