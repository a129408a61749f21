#pragma once

#include <functional>
#include <vector>

#include "server/cluster/cluster.h"

namespace stoker {

/// Ends the service once none of its daemons has a trainer left, so that a signal which warns the
/// whole job does not cut trainers off on their way to a checkpoint. For the event loop only.
class Drain {
 public:
  /// After `patience`, it stops whatever the trainers do.
  Drain(EventLoop& loop, Cluster& cluster, std::chrono::seconds patience)
      : loop_(loop), cluster_(cluster), patience_(patience) {}

  bool has_begun() const { return has_begun_; }
  void begin();
  void answer(Cluster::Asker asker);
  void set_busy(bool is_busy);

 private:
  void start_clock();
  void ask_everyone();

  EventLoop& loop_;
  Cluster& cluster_;
  std::chrono::seconds patience_;
  bool has_begun_ = false;
  bool is_busy_ = false;
  std::vector<Cluster::Asker> waiting_;
  /// On the leader: the daemons that have yet to answer.
  int undrained_ = 0;
};

}  // namespace stoker
