#pragma once

#include <string>

#include "common/descriptor.h"
#include "stoker/error.h"
#include "stoker/options.h"

namespace stoker {

/// This process's own daemon cannot be started.
class NoPrivateDaemon : public ServiceError {
 public:
  using ServiceError::ServiceError;
};

/// The name of this process's own daemon, which stays the same when that is restarted.
std::string private_service();

/// Connects to this process's own daemon, which is started if it is not running. The daemon ends
/// when this process does, however that happens.
Descriptor connect_to_private_daemon(Seconds limit);

/// STOKER_DAEMON, else the stokerd that was installed with this code, else the one on PATH.
std::string daemon_program();

}  // namespace stoker
