#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "common/control_file.h"
#include "server/cluster/drain.h"
#include "server/cluster/meetings.h"
#include "server/control/control_server.h"
#include "server/service/lender.h"
#include "server/service/session.h"

namespace stoker {

struct DaemonOptions {
  std::string service;
  int threads = 1;
  std::size_t cache_bytes = 0;
  Launch launch;
  std::string control_host;
  int control_port = 0;
  /// See common/lifeline.h.
  bool has_lifeline = false;
};

class Daemon {
 public:
  /// Is listening on return. Throws if it cannot.
  explicit Daemon(DaemonOptions options);

  /// Serves until a signal, a client or another daemon stops it. Then it gives up its names, leaves
  /// the MPI job and ends the process, without waiting for threads that storage may hold for ever.
  [[noreturn]] void run();

 private:
  void answer(Cluster::Asker asker, const proto::PeerRequest& request);
  void give_sign(char sign) const;
  void await_clients();
  void forget(const std::shared_ptr<Session>& session);
  /// Once a second, for as long as the cache is or may become large.
  void watch_memory();
  void publish_control_port();
  proto::Status status() const;

  DaemonOptions options_;
  EventLoop loop_;
  Cache cache_;
  bool is_watching_memory_ = false;
  Cluster cluster_;
  Workshop workshop_;
  Catalog catalog_;
  Lender lender_;
  Drain drain_;
  bool was_signalled_ = false;
  Meetings meetings_;
  Session::Host host_;
  std::set<std::shared_ptr<Session>> sessions_;
  std::optional<EventLoop::Watch> lifeline_;
  std::unique_ptr<EventLoop::Watch> listener_;
  ControlServer control_;
  std::optional<ControlFile> control_file_;
};

}  // namespace stoker
