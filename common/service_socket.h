#pragma once

// A service's daemons on one host listen on sockets numbered from 0. These are abstract, and so
// vanish with their daemon, unless the service's name has a slash: then it is a path, for
// containers that share files but no network namespace.

#include <optional>
#include <string>

#include "common/descriptor.h"

namespace stoker {

/// Throws ConfigError if a daemon has that socket already.
Descriptor listen_on_service(const std::string& service, int host_rank);
/// Removes the socket's file, if it has one.
void unlink_service(const std::string& service, int host_rank);

/// A non-blocking socket, or none if nothing listens. Throws if another user does.
Descriptor connect_to_service(const std::string& service, int host_rank);

/// Abstract sockets have no permissions, so both ends must compare this with their own id.
std::optional<uid_t> user_of_peer(int socket);
/// The id of a user who has a daemon of that name on this host, and is not this one.
std::optional<std::string> other_user_of_service(const std::string& service);

inline constexpr const char* kSameUserRemedy =
    "a daemon serves only its own user, so run both as the same one, in a container too";

/// A lock among this user's processes on the host, held while the result is open. None if taken.
Descriptor try_host_lock(const std::string& name);

/// STOKER_SERVICE.
std::optional<std::string> service_from_environment();
/// The name that a daemon takes by default in a Slurm job.
std::optional<std::string> service_of_slurm_job();

inline constexpr const char* kDefaultService = "default";

}  // namespace stoker
