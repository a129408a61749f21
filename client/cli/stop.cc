#include <algorithm>

#include "client/cli/commands.h"
#include "client/cli/slurm.h"
#include "client/src/connection/discovery.h"
#include "common/control_file.h"
#include "common/environment.h"
#include "common/fail.h"

namespace stoker {
namespace {

constexpr Seconds kStopTimeout{30};

std::unique_ptr<Connection> connect(const std::string& service, int host_rank) {
  return connect_if_listening({service, host_rank}, kStopTimeout);
}

void stop(Connection& connection) {
  proto::ClientMessage request;
  request.mutable_stop();
  try {
    connection.ask(request, kStopTimeout, "stop");
  } catch (const Disconnected&) {
    // Hanging up is its answer.
    return;
  }
}

bool stop_through_slurm(const std::string& service,
                        const std::vector<proto::ControlAddress>& daemons) {
  const auto found = std::ranges::find(daemons, service, &proto::ControlAddress::service);
  if (found == daemons.end() || found->slurm_step().empty()) return false;
  stop_slurm_step(found->slurm_step());
  return true;
}

}  // namespace

int stop_service(const std::string& service) {
  const auto first = connect(service, 0);
  if (!first) {
    if (stop_through_slurm(service, remote_control_addresses())) return EXIT_SUCCESS;
    fail<ServiceError>("no daemon of yours named '{}' runs on {}", service, host_name());
  }
  const proto::Welcome& daemon = first->welcome();
  if (daemon.is_cut_off() && stop_through_slurm(service, live_control_addresses()))
    return EXIT_SUCCESS;
  stop(*first);
  if (!daemon.is_cut_off()) return EXIT_SUCCESS;
  for (int host_rank = 1; host_rank < daemon.host_size(); ++host_rank) {
    if (const auto other = connect(service, host_rank)) stop(*other);
  }
  if (daemon.size() > daemon.host_size()) {
    fail<ServiceError>(
        "the daemons of '{}' run without MPI; run `stoker stop` on the other nodes too", service);
  }
  return EXIT_SUCCESS;
}

}  // namespace stoker
