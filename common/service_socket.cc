#include "common/service_socket.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <cstddef>
#include <fstream>
#include <vector>

#include "common/environment.h"
#include "common/fail.h"

namespace stoker {
namespace {

bool is_path(const std::string& service) { return service.find('/') != std::string::npos; }

class Address {
 public:
  Address(const std::string& service, int host_rank, uid_t user = geteuid()) {
    std::string name = fmt::format("{}.{}", service, host_rank);
    if (!is_path(service)) {
      // A requeued job keeps its id, and must not meet a daemon of its earlier run.
      const auto restarts =
          service == service_of_slurm_job() ? env_integer("SLURM_RESTART_COUNT").value_or(0) : 0;
      name = fmt::format("{}stoker/{}/{}/{}", '\0', user, restarts, name);
    }
    if (service.empty() || name.size() >= sizeof address_.sun_path) {
      fail<ConfigError>("the service name '{}' is empty or too long; use up to 80 bytes", service);
    }
    address_.sun_family = AF_UNIX;
    name.copy(address_.sun_path, name.size());
    size_bytes_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + name.size());
  }

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  socklen_t size_bytes() const { return size_bytes_; }
  const char* path() const { return address_.sun_path; }

 private:
  sockaddr_un address_{};
  socklen_t size_bytes_ = 0;
};

/// A container may give its user another id, mostly root's. So a daemon of this user has one of
/// these in its socket's name: this process's, the one that it has outside, or root's.
std::vector<uid_t> ids_of_this_user() {
  std::vector<uid_t> ids{geteuid()};
  std::ifstream map("/proc/self/uid_map");
  for (std::uint64_t inside = 0, outside = 0, count = 0; map >> inside >> outside >> count;) {
    if (ids[0] >= inside && ids[0] - inside < count && inside != outside) {
      ids.push_back(static_cast<uid_t>(outside + ids[0] - inside));
    }
  }
  if (std::ranges::count(ids, 0) == 0) ids.push_back(0);
  return ids;
}

Descriptor new_socket() {
  return Descriptor(
      checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "create a socket"));
}

}  // namespace

Descriptor listen_on_service(const std::string& service, int host_rank) {
  const Address address(service, host_rank);
  // A killed daemon leaves its file behind.
  if (is_path(service) && !connect_to_service(service, host_rank)) {
    unlink_service(service, host_rank);
  }
  Descriptor socket = new_socket();
  if (bind(socket.get(), address.get(), address.size_bytes()) != 0) {
    if (errno == EADDRINUSE) {
      fail<ConfigError>("the service name '{}' is taken on this host; choose another --service",
                        service);
    }
    fail<ConfigError>("cannot listen as service '{}': {}", service, errno_text());
  }
  checked(listen(socket.get(), SOMAXCONN), "listen on a socket");
  return socket;
}

void unlink_service(const std::string& service, int host_rank) {
  const Address address(service, host_rank);
  struct stat file{};
  if (is_path(service) && lstat(address.path(), &file) == 0 && S_ISSOCK(file.st_mode)) {
    unlink(address.path());
  }
}

Descriptor connect_to_service(const std::string& service, int host_rank) {
  for (const uid_t user : ids_of_this_user()) {
    const Address address(service, host_rank, user);
    const bool is_own_name = user == geteuid();
    Descriptor socket = new_socket();
    if (connect(socket.get(), address.get(), address.size_bytes()) != 0) {
      if (errno == ECONNREFUSED || errno == ENOENT || errno == EAGAIN || !is_own_name) continue;
      fail<ServiceError>("cannot connect to service '{}': {}{}", service, errno_text(),
                         errno == EACCES ? fmt::format("; {}", kSameUserRemedy) : "");
    }
    const auto peer = user_of_peer(socket.get());
    if (peer == geteuid()) return socket;
    if (is_own_name) {
      fail<ServiceError>(
          "another user listens as service '{}' (id {}, and this is {}); {}, or choose another "
          "name",
          service, peer.value_or(-1), geteuid(), kSameUserRemedy);
    }
  }
  return {};
}

std::optional<uid_t> user_of_peer(int socket) {
  ucred peer{};
  socklen_t size_bytes = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size_bytes) != 0) return std::nullopt;
  return peer.uid;
}

std::optional<std::string> other_user_of_service(const std::string& service) {
  std::ifstream sockets("/proc/net/unix");
  for (std::string line; std::getline(sockets, line);) {
    constexpr std::string_view kStart = "@stoker/";
    const std::size_t start = line.find(kStart);
    if (start == std::string::npos || !line.ends_with("/" + service + ".0")) continue;
    const std::size_t at = start + kStart.size();
    std::string user = line.substr(at, line.find('/', at) - at);
    if (user != std::to_string(geteuid())) return user;
  }
  return std::nullopt;
}

Descriptor try_host_lock(const std::string& name) {
  const Address address("lock of " + name, -1);
  Descriptor socket = new_socket();
  return bind(socket.get(), address.get(), address.size_bytes()) == 0 ? std::move(socket)
                                                                      : Descriptor();
}

std::optional<std::string> service_from_environment() { return env_text("STOKER_SERVICE"); }

std::optional<std::string> service_of_slurm_job() { return env_text("SLURM_JOB_ID"); }

}  // namespace stoker
