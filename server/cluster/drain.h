#pragma once

#include <vector>

#include "server/cluster/cluster.h"

namespace stoker::cluster {

/// Ends the service once none of its daemons has a trainer left, so that a signal which warns the
/// whole job does not cut trainers off on their way to a checkpoint. For the event loop only.
class Drain {
 public:
  /// After `grace_period`, it stops whatever the trainers do.
  Drain(system::EventLoop& loop, Cluster& cluster, std::chrono::seconds grace_period)
      : loop_(loop), cluster_(cluster), grace_period_(grace_period) {}

  bool has_begun() const { return has_begun_; }
  /// Starts draining the whole service, as on a signal.
  void begin();
  /// Replies to a drain request as soon as this daemon has no trainers.
  void answer(Cluster::RequestId asker);
  /// Tells whether this daemon has trainers.
  void set_busy(bool is_busy);

 private:
  void start_grace_period();
  void ask_everyone();

  system::EventLoop& loop_;
  Cluster& cluster_;
  std::chrono::seconds grace_period_;
  bool has_begun_ = false;
  bool is_busy_ = false;
  std::vector<Cluster::RequestId> waiting_;
  /// On the leader: the daemons that have yet to answer.
  int undrained_ = 0;
};

}  // namespace stoker::cluster
