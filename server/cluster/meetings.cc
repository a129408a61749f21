#include "server/cluster/meetings.h"

#include <fmt/format.h>

namespace stoker {

void Meetings::join(Cluster::Asker asker, const proto::Join& join) {
  if (join.rank() < 0 || join.rank() >= join.world_size()) {
    refuse(asker,
           fmt::format("rank {} is outside a world of size {}", join.rank(), join.world_size()));
    return;
  }
  auto& guests = meetings_[join.key()];
  if (!guests.empty() && guests.begin()->second.join.world_size() != join.world_size()) {
    refuse(asker, fmt::format("rank {} has a world size of {}, but rank {} has one of {}",
                              join.rank(), join.world_size(), guests.begin()->first,
                              guests.begin()->second.join.world_size()));
    return;
  }
  if (const auto earlier = guests.extract(join.rank())) {
    refuse(earlier.mapped().asker, fmt::format("another process joined as rank {}", join.rank()));
  }
  guests[join.rank()] = {asker, join};
  if (std::ssize(guests) < join.world_size()) return;

  proto::PeerReply reply;
  reply.mutable_joined()->set_value(guests[0].join.value());
  for (const auto& [rank, guest] : guests) cluster_.reply(guest.asker, reply);
  meetings_.erase(join.key());
}

void Meetings::leave(Cluster::Asker asker) {
  for (auto& [key, guests] : meetings_) {
    std::erase_if(guests, [&](const auto& guest) { return guest.second.asker == asker; });
  }
  std::erase_if(meetings_, [](const auto& meeting) { return meeting.second.empty(); });
}

void Meetings::refuse(Cluster::Asker asker, const std::string& cause) {
  proto::PeerReply reply;
  reply.mutable_failure()->set_kind(proto::Failure::CONFIG);
  reply.mutable_failure()->set_message(cause);
  cluster_.reply(asker, std::move(reply));
}

}  // namespace stoker
