#pragma once

#include <memory>
#include <optional>
#include <string>

#include "client/src/connection/connection.h"
#include "client/src/connection/host_program.h"
#include "common/fail.h"
#include "common/launcher.h"

namespace stoker {

/// Who is looking for a daemon.
struct Caller {
  std::optional<std::string> service;
  Timeouts timeouts;
  std::optional<Placement> placement = launcher_placement();
};

/// The loader that this process is a worker of. Its daemon serves all that the process asks for.
struct ParentLoader {
  DaemonAddress daemon;
  proto::CacheLevel cache = proto::CACHE_AUTO;
};

/// Set once, before other threads look.
std::optional<ParentLoader>& parent_loader();

/// Null if it does not listen now.
std::unique_ptr<Connection> connect_if_listening(const DaemonAddress& address, Seconds limit);

/// A named service is waited for, and never started. Without a name it is the Slurm job's if that
/// listens, and otherwise a private daemon. Of several daemons on a host, it is the caller's own.
std::unique_ptr<Connection> connect_to_daemon(const Caller& caller);

/// The host rank of the daemon that serves this trainer, on a host with `daemons` of them.
inline int daemon_for(Placement::Local trainer, int daemons) {
  return static_cast<int>(std::int64_t{trainer.rank} * daemons / trainer.size);
}

/// Runs `action` again if the daemon goes away meanwhile, but not for ever.
template <class Action>
auto with_retries(const Action& action) {
  constexpr int kAttempts = 4;
  for (int attempt = 1;; ++attempt) {
    try {
      return action();
    } catch (const Disconnected& error) {
      if (attempt < kAttempts) continue;
      fail<ServiceError>(
          "{}. That happened {} times at the same step; if the log names a file that it crashed "
          "on, remove that file",
          error.what(), kAttempts);
    }
  }
}

}  // namespace stoker
