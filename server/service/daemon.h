#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "server/cache/disk_folder.h"
#include "server/cache/memory_watch.h"
#include "server/cluster/drain.h"
#include "server/cluster/rendezvous.h"
#include "server/control/control_port.h"
#include "server/service/lender.h"
#include "server/service/reporter.h"

namespace stoker::service {

struct DaemonOptions {
  std::string service;
  int threads = 1;
  std::size_t cache_bytes = 0;
  cache::DiskOptions disk;
  cluster::Launch launch;
  std::string control_host;
  int control_port = 0;
  /// Empty for none.
  std::string stats_csv;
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
  void answer(cluster::Cluster::RequestId asker, const proto::PeerRequest& request);
  void give_sign(char sign) const;
  void await_clients();
  void forget(const std::shared_ptr<Session>& session);
  /// Once a second, for as long as there are trainers or peers, or the cache is large.
  void tick();
  /// For as long as there are trainers.
  void check_workers();

  DaemonOptions options_;
  system::EventLoop loop_;
  /// First, so that it answers while the rest starts.
  control::ControlPort control_;
  cache::Cache cache_;
  cache::MemoryWatch memory_watch_;
  bool is_ticking_ = false;
  bool is_checking_workers_ = false;
  cluster::Cluster cluster_;
  cluster::PeerTimeouts peer_timeouts_{cluster_.size()};
  system::Counters counters_;
  stream::ReadAhead read_ahead_;
  system::Numa numa_;
  stream::WorkerPool workers_{options_.threads, numa_};
  stream::NodeGauges gauges_{workers_.threads()};
  OpenStream::Shared streams_{loop_,       cluster_,       cache_,  workers_,
                              read_ahead_, peer_timeouts_, gauges_, counters_};
  SampleRequests samples_{loop_, workers_, read_ahead_, cache_};
  Catalog catalog_;
  Lender lender_;
  cluster::Drain drain_;
  bool was_signalled_ = false;
  cluster::Rendezvous rendezvous_;
  Session::Host host_;
  std::set<std::shared_ptr<Session>> sessions_;
  Reporter reporter_;
  std::optional<system::EventLoop::Watch> lifeline_;
  std::unique_ptr<system::EventLoop::Watch> listener_;
};

}  // namespace stoker::service
