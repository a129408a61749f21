#include "server/cluster/link_threads.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <thread>

#include "server/cluster/mpi_link.h"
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

LinkThreads::LinkThreads(int count, std::function<void(Link::Message)> on_message)
    : on_message_(std::move(on_message)) {
  std::promise<Membership> promise;
  auto joined = promise.get_future();
  thread_ = std::async(std::launch::async, [this, count, promise = std::move(promise)]() mutable {
    pthread_setname_np(pthread_self(), "stoker-mpi");
    std::unique_ptr<Link> link;
    try {
      link = open_mpi_link(*load_mpi().calls, count);
    } catch (...) {
      promise.set_exception(std::current_exception());
      return;
    }
    serve_all(*link, promise);
  });
  if (joined.wait_for(kJoinDeadline) == std::future_status::timeout) {
    abandon("MPI did not start within 300 s; check that stokerd runs on every node of the step");
  }
  membership_ = joined.get();
}

LinkThreads::~LinkThreads() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  for (Outbox& outbox : outboxes_) outbox.wake.notify_one();
  if (thread_.wait_for(kLeaveDeadline) == std::future_status::timeout) {
    abandon("the other daemons did not stop within 10 s; leaving without them");
  }
}

void LinkThreads::send(Link::Message message) {
  const std::lock_guard lock(mutex_);
  Outbox& outbox = outboxes_[message.attachments.empty() ? 0 : ++turns_ % outboxes_.size()];
  outbox.messages.push_back(std::move(message));
  outbox.wake.notify_one();
}

void LinkThreads::serve_all(Link& first, std::promise<Membership>& joined) {
  hosts_ = first.hosts();
  const auto further = first.take_further_channels();
  outboxes_.resize(1 + further.size());
  std::vector<std::jthread> threads;
  threads.reserve(further.size());
  for (std::size_t i = 0; i < further.size(); ++i) {
    threads.emplace_back([&, i] { serve(*further[i], outboxes_[1 + i]); });
  }
  joined.set_value(first.membership());
  serve(first, outboxes_.front());
}

void LinkThreads::serve(Link& link, Outbox& outbox) {
  auto pause = kShortestPause;
  std::unique_lock lock(mutex_);
  while (!stopping_ || !outbox.messages.empty() || !link.try_to_leave()) {
    std::vector<Link::Message> outgoing = std::exchange(outbox.messages, {});
    lock.unlock();
    for (Link::Message& message : outgoing) link.send(std::move(message));
    std::vector<Link::Message> arrived;
    const bool moved = link.poll(arrived) || !outgoing.empty();
    for (Link::Message& message : arrived) on_message_(std::move(message));
    // A transfer to a stopped peer never ends, so that too is polled ever more slowly.
    const auto restart = link.is_transferring() ? kShortestPause : kFirstIdlePause;
    pause = moved ? restart : std::min(pause + pause / 2, kLongestPause);
    lock.lock();
    // Each step of a transfer may wait for a poll, so there is no pause while they come.
    if (outbox.messages.empty() && !(moved && link.is_transferring()))
      outbox.wake.wait_for(lock, pause);
  }
}

}  // namespace stoker::cluster
