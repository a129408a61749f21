#pragma once

#include <functional>
#include <future>
#include <map>
#include <memory>

#include "proto/peer.pb.h"
#include "server/cluster/launch.h"
#include "server/system/event_loop.h"

namespace stoker::cluster {

class LinkThreads;

/// Requests and replies among a service's daemons, a daemon and itself included. Nothing here is
/// collective. For the event loop only, unless it says otherwise.
class Cluster {
 public:
  /// Names one request throughout the service.
  struct RequestId {
    int peer = 0;
    std::uint64_t id = 0;

    bool operator==(const RequestId&) const = default;
  };

  struct Handlers {
    std::function<void(RequestId, const proto::PeerRequest&)> request;
    std::function<void(RequestId)> withdrawal;
    std::function<void()> stop;
  };
  using OnReply = std::function<void(proto::PeerReply&, std::vector<Attachment>&)>;

  /// The daemon that directs listings and holds rendezvous.
  static constexpr int kLeader = 0;

  /// Joins the other daemons of the launch. Where it cannot, it logs why, and goes on alone.
  Cluster(system::EventLoop& loop, const Launch& launch, Handlers handlers);
  ~Cluster();

  /// This daemon's place in the launch, for trainers to shard by. From any thread.
  const Membership& membership() const { return membership_; }
  /// Its place among the daemons that it can reach: the same, or 0 of 1. From any thread.
  int rank() const { return size_ > 1 ? membership_.rank : 0; }
  int size() const { return size_; }
  bool is_cut_off() const { return size_ != membership_.size; }

  std::string host_of(int rank) const;

  void ask(int peer, proto::PeerRequest request, OnReply on_reply);
  /// Dropping the result withdraws the request, if it is still unanswered.
  [[nodiscard]] std::shared_ptr<void> ask_revocably(int peer, proto::PeerRequest request,
                                                    OnReply on_reply);
  /// For any thread but the loop's.
  std::future<proto::PeerReply> ask_from_thread(int peer, proto::PeerRequest request);
  void reply(RequestId asker, proto::PeerReply reply, std::vector<Attachment> attachments = {});
  /// Has the other daemons stop too, since MPI lets none leave alone, and waits for them. The
  /// leader gets the last status of each.
  std::vector<proto::Status> leave(const proto::Status& last_status);

 private:
  void join(const Launch& launch);
  void send(int peer, const proto::PeerMessage& message, std::vector<Attachment> attachments = {});
  void receive(Link::Message message);

  system::EventLoop& loop_;
  Handlers handlers_;
  Membership membership_;
  int size_ = 1;
  std::uint64_t last_id_ = 0;
  std::map<std::uint64_t, OnReply> unanswered_;
  /// Written by the link's first thread, and read only once that has ended.
  std::vector<proto::Status> last_statuses_;
  std::unique_ptr<LinkThreads> link_;
};

}  // namespace stoker::cluster
