#pragma once

// Both throw ServiceError for a daemon that listens on another host's loopback.

#include <string>

#include "proto/status.pb.h"

namespace stoker {

/// The body of a route of a daemon's control port. Throws ServiceError within a few seconds.
std::string ask_control_port(const proto::ControlAddress& daemon, const char* route);

/// The URL of the daemon's live page, with the token.
std::string page_url(const proto::ControlAddress& daemon);

}  // namespace stoker
