#include "server/cluster/link_thread.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "server/cluster/mpi_module.h"

namespace stoker::cluster {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::microseconds kShortestPause = 100us;
/// Nothing is under way, but more may soon be asked or answered.
constexpr std::chrono::microseconds kFirstIdlePause = 1ms;
constexpr std::chrono::microseconds kLongestPause = 20ms;
constexpr auto kJoinDeadline = 300s;
constexpr auto kLeaveDeadline = 10s;

[[noreturn]] void abandon(const char* cause) {
  // The thread is inside MPI, and nothing can call it back.
  spdlog::error(cause);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace

LinkThread::LinkThread(std::function<void(Link::Message)> on_message)
    : on_message_(std::move(on_message)) {
  std::promise<Membership> promise;
  auto joined = promise.get_future();
  thread_ = std::async(std::launch::async, [this, promise = std::move(promise)]() mutable {
    pthread_setname_np(pthread_self(), "stoker-mpi");
    std::unique_ptr<Link> link;
    try {
      link = open_mpi_link();
    } catch (...) {
      promise.set_exception(std::current_exception());
      return;
    }
    hosts_ = link->hosts();
    promise.set_value(link->membership());
    serve(*link);
  });
  if (joined.wait_for(kJoinDeadline) == std::future_status::timeout) {
    abandon("MPI did not start within 300 s; check that stokerd runs on every node of the step");
  }
  membership_ = joined.get();
}

LinkThread::~LinkThread() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (thread_.wait_for(kLeaveDeadline) == std::future_status::timeout) {
    abandon("the other daemons did not stop within 10 s; leaving without them");
  }
}

void LinkThread::send(Link::Message message) {
  const std::lock_guard lock(mutex_);
  outbox_.push_back(std::move(message));
  wake_.notify_one();
}

void LinkThread::serve(Link& link) {
  auto pause = kShortestPause;
  std::unique_lock lock(mutex_);
  while (!stopping_ || !outbox_.empty() || !link.try_to_leave()) {
    std::vector<Link::Message> outgoing = std::exchange(outbox_, {});
    lock.unlock();
    for (Link::Message& message : outgoing) link.send(std::move(message));
    std::vector<Link::Message> arrived;
    const bool moved = link.poll(arrived) || !outgoing.empty();
    for (Link::Message& message : arrived) on_message_(std::move(message));
    // A transfer to a stopped peer never ends, so that too is polled ever more slowly.
    const auto restart = link.is_transferring() ? kShortestPause : kFirstIdlePause;
    pause = moved ? restart : std::min(pause + pause / 2, kLongestPause);
    lock.lock();
    if (outbox_.empty()) wake_.wait_for(lock, pause);
  }
}

}  // namespace stoker::cluster
