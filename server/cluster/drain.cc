#include "server/cluster/drain.h"

#include <spdlog/spdlog.h>

namespace stoker::cluster {
namespace {

proto::PeerRequest drain_request() {
  proto::PeerRequest request;
  request.mutable_drain();
  return request;
}

}  // namespace

void Drain::begin() {
  if (cluster_.rank() == Cluster::kLeader) {
    ask_everyone();
  } else if (!has_begun_) {
    cluster_.ask(Cluster::kLeader, drain_request(), [](auto&, auto&) {});
  }
  start_grace_period();
}

void Drain::answer(Cluster::RequestId asker) {
  if (asker.peer != Cluster::kLeader) ask_everyone();
  start_grace_period();
  waiting_.push_back(asker);
  set_busy(is_busy_);
}

void Drain::set_busy(bool is_busy) {
  is_busy_ = is_busy;
  if (is_busy) return;
  for (const Cluster::RequestId asker : std::exchange(waiting_, {})) cluster_.reply(asker, {});
}

void Drain::start_grace_period() {
  if (std::exchange(has_begun_, true)) return;
  if (is_busy_) {
    spdlog::info("told to end: serving on until the trainers have left, for {} s at most",
                 grace_period_.count());
  }
  loop_.after(grace_period_, [this] { loop_.stop(); });
}

void Drain::ask_everyone() {
  if (has_begun_) return;
  undrained_ = cluster_.size();
  for (int peer = 0; peer < cluster_.size(); ++peer) {
    cluster_.ask(peer, drain_request(), [this](auto&, auto&) {
      if (--undrained_ == 0) loop_.stop();
    });
  }
}

}  // namespace stoker::cluster
