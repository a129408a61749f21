#include "server/cluster/rendezvous.h"

#include <fmt/format.h>

namespace stoker::cluster {

void Rendezvous::join(Cluster::RequestId asker, const proto::Join& join) {
  if (join.rank() < 0 || join.rank() >= join.world_size()) {
    refuse(asker,
           fmt::format("rank {} is outside a world of size {}", join.rank(), join.world_size()));
    return;
  }
  auto& members = waiting_[join.key()];
  if (!members.empty() && members.begin()->second.join.world_size() != join.world_size()) {
    refuse(asker, fmt::format("rank {} has a world size of {}, but rank {} has one of {}",
                              join.rank(), join.world_size(), members.begin()->first,
                              members.begin()->second.join.world_size()));
    return;
  }
  if (const auto earlier = members.extract(join.rank())) {
    refuse(earlier.mapped().asker, fmt::format("another process joined as rank {}", join.rank()));
  }
  members[join.rank()] = {asker, join};
  if (std::ssize(members) < join.world_size()) return;

  proto::PeerReply reply;
  reply.mutable_joined()->set_value(members[0].join.value());
  for (const auto& [rank, member] : members) cluster_.reply(member.asker, reply);
  waiting_.erase(join.key());
}

void Rendezvous::leave(Cluster::RequestId asker) {
  for (auto& [key, members] : waiting_) {
    std::erase_if(members, [&](const auto& member) { return member.second.asker == asker; });
  }
  std::erase_if(waiting_, [](const auto& group) { return group.second.empty(); });
}

void Rendezvous::refuse(Cluster::RequestId asker, const std::string& cause) {
  proto::PeerReply reply;
  reply.mutable_failure()->set_kind(proto::Failure::CONFIG);
  reply.mutable_failure()->set_message(cause);
  cluster_.reply(asker, std::move(reply));
}

}  // namespace stoker::cluster
