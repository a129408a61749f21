#pragma once

#include <string>

#include "common/descriptor.h"
#include "stoker/options.h"

namespace stoker {

/// Connects to this process's own daemon, which is started if it is not running. The daemon ends
/// when this process does, however that happens.
Descriptor connect_to_private_daemon(Seconds limit);

/// STOKER_DAEMON, else the stokerd that was installed with this code, else the one on PATH.
std::string daemon_program();

}  // namespace stoker
