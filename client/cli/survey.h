#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proto/reports.pb.h"

namespace stoker {

/// By a service's name or a Slurm job's id: those on this host, else those on others. Without
/// either, all on this host, else all on others. Throws ServiceError if there is none.
std::vector<proto::ControlAddress> find_daemons(const std::optional<std::string>& service);

struct Survey {
  proto::StatusReport report;
  /// Of the services that could not be asked.
  std::vector<std::string> failures;
};

/// Asks one daemon of each service about them all, or each of those that cannot reach each other.
Survey survey(const std::vector<proto::ControlAddress>& daemons);

}  // namespace stoker
