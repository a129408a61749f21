#include "client/src/connection/discovery.h"

#include <algorithm>
#include <atomic>

#include "client/src/connection/private_daemon.h"
#include "common/environment.h"
#include "common/fail.h"
#include "common/service_socket.h"

namespace stoker {
namespace {

std::unique_ptr<Connection> await_daemon(const std::string& service, int host_rank, Seconds limit) {
  Descriptor socket;
  if (!poll_for(limit, [&] { return bool(socket = connect_to_service(service, host_rank)); })) {
    if (const auto user = other_user_of_service(service)) {
      fail<ServiceError>(
          "the daemon of service '{}' on {} belongs to user {}, and this is user {}; {}", service,
          host_name(), *user, geteuid(), kSameUserRemedy);
    }
    fail<ServiceError>(
        "no daemon of service '{0}' listens on {1} after {2} s; start `stokerd --service {0}` "
        "there, or leave service and STOKER_SERVICE unset for a private one. For a container with "
        "a network of its own, name the service by a path that both see",
        service, host_name(), limit.count());
  }
  return std::make_unique<Connection>(std::move(socket), DaemonAddress{service, host_rank}, limit);
}

std::optional<std::string> chosen_service(const Caller& caller) {
  if (caller.service) return caller.service;
  if (auto named = service_from_environment()) return named;
  auto job = service_of_slurm_job();
  if (!job || connect_to_service(*job, 0)) return job;
  static std::atomic<bool> has_looked = false;
  if (const auto user = has_looked.exchange(true) ? std::nullopt : other_user_of_service(*job)) {
    hooks().warn(
        fmt::format("the job's daemon belongs to user {}, and this is user {}, so the loader "
                    "starts its own; {}",
                    *user, geteuid(), kSameUserRemedy));
  }
  return std::nullopt;
}

/// The caller's place among the trainers on its host. Where the launcher does not tell, ranks are
/// taken to fill host after host.
Placement::Local place_on_host(const Placement& placement, const proto::Welcome& daemon) {
  if (placement.local) return *placement.local;
  const int hosts = std::max(daemon.size() / daemon.host_size(), 1);
  const int size = std::max(placement.world_size / hosts, 1);
  return {std::max(placement.rank, 0) % size, size};
}

}  // namespace

std::optional<ParentLoader>& parent_loader() {
  static std::optional<ParentLoader> loader;
  return loader;
}

std::unique_ptr<Connection> connect_if_listening(const DaemonAddress& address, Seconds limit) {
  Descriptor socket = connect_to_service(address.service, address.host_rank);
  return socket ? std::make_unique<Connection>(std::move(socket), address, limit) : nullptr;
}

std::unique_ptr<Connection> connect_to_daemon(const Caller& caller) {
  const Seconds limit = caller.timeouts.connect;
  if (const auto& parent = parent_loader()) {
    const DaemonAddress& address = parent->daemon;
    if (!address.is_private) return await_daemon(address.service, address.host_rank, limit);
    // Only the trainer can restart it, and that may be waiting for this worker.
    if (auto connection = connect_if_listening(address, limit)) return connection;
  }
  const auto service = chosen_service(caller);
  if (!service) {
    return std::make_unique<Connection>(connect_to_private_daemon(limit),
                                        DaemonAddress{private_service(), 0, true}, limit);
  }
  auto first = await_daemon(*service, 0, limit);
  const auto local = place_on_host(caller.placement.value_or(Placement()), first->welcome());
  const int own = daemon_for(local, first->welcome().host_size());
  return own == 0 ? std::move(first) : await_daemon(*service, own, limit);
}

}  // namespace stoker
