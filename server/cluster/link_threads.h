#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <vector>

#include "server/cluster/link.h"

namespace stoker::cluster {

/// The threads that call MPI, one for each channel. A blocking MPI call would burn a core, so they
/// poll, ever more slowly while nothing happens.
class LinkThreads {
 public:
  /// Loads the MPI module and joins the job, or throws. `on_message` runs on the new threads.
  LinkThreads(int count, std::function<void(Link::Message)> on_message);
  /// Leaves the job, which waits for the other daemons. Ends the process if they do not come.
  ~LinkThreads();

  Membership membership() const { return membership_; }
  const std::vector<std::string>& hosts() const { return hosts_; }
  int count() const { return static_cast<int>(outboxes_.size()); }
  /// From any thread. Messages with attachments take the channels in turn, and so may overtake.
  void send(Link::Message message);

 private:
  struct Outbox {
    std::condition_variable wake;
    std::vector<Link::Message> messages;
  };

  void serve_all(Link& first, std::promise<Membership>& joined);
  void serve(Link& link, Outbox& outbox);

  std::function<void(Link::Message)> on_message_;
  Membership membership_;
  std::vector<std::string> hosts_;
  std::mutex mutex_;
  /// These three are guarded by mutex_, but for the number of outboxes.
  std::deque<Outbox> outboxes_;
  std::size_t turns_ = 0;
  bool stopping_ = false;
  std::future<void> thread_;
};

}  // namespace stoker::cluster
