#include "server/cluster/cluster.h"

#include <spdlog/spdlog.h>

#include "common/environment.h"
#include "common/fail.h"
#include "server/cluster/link_threads.h"

namespace stoker::cluster {

Cluster::Cluster(system::EventLoop& loop, const Launch& launch, Handlers handlers)
    : loop_(loop), handlers_(std::move(handlers)), membership_(launch.membership) {
  if (membership_.size == 1) return;
  try {
    join(launch);
  } catch (const std::runtime_error& error) {
    link_.reset();
    spdlog::warn(
        "daemon {} of {} runs without MPI, since {}. Shards stay correct, but each node lists and "
        "reads for itself. To share that work, {}",
        membership_.rank, membership_.size, error.what(),
        launch.offers_mpi ? "follow the advice of `stoker doctor`"
                          : "launch with `srun --mpi=pmix` or mpirun");
  }
}

Cluster::~Cluster() = default;

void Cluster::join(const Launch& launch) {
  if (!launch.offers_mpi) throw ServiceError("the launcher offers none");
  link_ = std::make_unique<LinkThreads>(
      launch.peer_threads, [this](Link::Message message) { receive(std::move(message)); });
  if (link_->membership().size != membership_.size) {
    fail<ServiceError>("MPI came up as a world of {}", link_->membership().size);
  }
  if (link_->count() < launch.peer_threads) {
    spdlog::warn("--peer-threads is {}, but the MPI library or another daemon allows only {}",
                 launch.peer_threads, link_->count());
  }
  membership_ = link_->membership();
  size_ = membership_.size;
}

std::string Cluster::host_of(int rank) const { return link_ ? link_->hosts()[rank] : host_name(); }

std::vector<proto::Status> Cluster::leave(const proto::Status& last_status) {
  proto::PeerMessage message;
  message.mutable_stop();
  if (rank() != kLeader) *message.mutable_last_status() = last_status;
  // By way of the leader, so that a signal to every daemon does not have all write to all.
  for (int peer = 0; peer < size_; ++peer) {
    if ((rank() == kLeader) == (peer == kLeader)) continue;
    link_->send({.peer = peer, .bytes = message.SerializeAsString(), .is_confirmed = true});
  }
  link_.reset();
  return std::move(last_statuses_);
}

void Cluster::ask(int peer, proto::PeerRequest request, OnReply on_reply) {
  unanswered_[++last_id_] = std::move(on_reply);
  proto::PeerMessage message;
  message.set_id(last_id_);
  *message.mutable_request() = std::move(request);
  send(peer, message);
}

std::shared_ptr<void> Cluster::ask_revocably(int peer, proto::PeerRequest request,
                                             OnReply on_reply) {
  ask(peer, std::move(request), std::move(on_reply));
  return {nullptr, [this, peer, id = last_id_](void*) {
            if (unanswered_.erase(id) == 0) return;
            proto::PeerMessage withdrawal;
            withdrawal.set_id(id);
            withdrawal.mutable_withdraw();
            send(peer, withdrawal);
          }};
}

std::future<proto::PeerReply> Cluster::ask_from_thread(int peer, proto::PeerRequest request) {
  const auto promise = std::make_shared<std::promise<proto::PeerReply>>();
  auto future = promise->get_future();
  loop_.post([this, peer, promise, request = std::move(request)] {
    ask(peer, request, [promise](auto& reply, auto&) { promise->set_value(std::move(reply)); });
  });
  return future;
}

void Cluster::reply(RequestId asker, proto::PeerReply reply, std::vector<Attachment> attachments) {
  static const std::string host = host_name();
  reply.set_host(host);
  proto::PeerMessage message;
  message.set_id(asker.id);
  *message.mutable_reply() = std::move(reply);
  send(asker.peer, message, std::move(attachments));
}

void Cluster::send(int peer, const proto::PeerMessage& message,
                   std::vector<Attachment> attachments) {
  Link::Message outgoing{peer, message.SerializeAsString(), std::move(attachments)};
  peer == rank() ? receive(std::move(outgoing)) : link_->send(std::move(outgoing));
}

// May run on the link's thread.
void Cluster::receive(Link::Message message) {
  const auto parsed = std::make_shared<proto::PeerMessage>();
  if (!parsed->ParseFromString(message.bytes)) return;
  if (parsed->has_last_status()) last_statuses_.push_back(parsed->last_status());
  loop_.post([this, parsed, asker = RequestId{message.peer, parsed->id()},
              attachments = std::move(message.attachments)]() mutable {
    if (parsed->request().has_ping()) {
      reply(asker, {});
    } else if (parsed->has_request()) {
      handlers_.request(asker, parsed->request());
    } else if (parsed->has_withdraw()) {
      handlers_.withdrawal(asker);
    } else if (parsed->has_stop()) {
      handlers_.stop();
    } else if (const auto waiting = unanswered_.extract(asker.id)) {
      waiting.mapped()(*parsed->mutable_reply(), attachments);
    }
  });
}

}  // namespace stoker::cluster
