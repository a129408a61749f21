#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <mutex>
#include <vector>

#include "server/cluster/link.h"

namespace stoker::cluster {

/// The one thread that calls MPI. A blocking MPI call would burn a core, so it polls, ever more
/// slowly while nothing happens.
class LinkThread {
 public:
  /// Loads the MPI module and joins the job, or throws. `on_message` runs on the new thread.
  explicit LinkThread(std::function<void(Link::Message)> on_message);
  /// Leaves the job, which waits for the other daemons. Ends the process if they do not come.
  ~LinkThread();

  Membership membership() const { return membership_; }
  const std::vector<std::string>& hosts() const { return hosts_; }
  /// From any thread.
  void send(Link::Message message);

 private:
  void serve(Link& link);

  std::function<void(Link::Message)> on_message_;
  Membership membership_;
  std::vector<std::string> hosts_;
  std::mutex mutex_;
  std::condition_variable wake_;
  /// Both guarded by mutex_.
  std::vector<Link::Message> outbox_;
  bool stopping_ = false;
  std::future<void> thread_;
};

}  // namespace stoker::cluster
