#include "stoker/detail/rendezvous.h"

#include "client/src/connection/discovery.h"
#include "client/src/epochs/sharding.h"
#include "common/fail.h"

namespace stoker::detail {

RankInfo find_rank(std::optional<int> rank, std::optional<int> world_size) {
  const Placement placement =
      placement_of({.rank = rank, .world_size = world_size}).value_or(Placement());
  return {placement.rank, placement.world_size,
          placement.local ? placement.local->rank : placement.rank};
}

std::string share_from_first(const std::string& key, const std::string& value, RankInfo self,
                             int group_size, const std::optional<std::string>& service,
                             Seconds timeout) {
  if (group_size < 1 || self.world_size % group_size != 0) {
    fail<ConfigError>("a group of {} does not divide the world size of {}", group_size,
                      self.world_size);
  }
  if (group_size == 1) return value;
  const auto connection =
      connect_to_daemon({service, Timeouts::from(timeout),
                         placement_of({.rank = self.rank, .world_size = self.world_size})});
  if (connection->address().is_private) {
    throw ConfigError(
        "ranks can meet only through a shared service; start stokerd with mpirun or srun, and set "
        "STOKER_SERVICE");
  }
  proto::ClientMessage request;
  proto::Join& join = *request.mutable_join();
  join.set_key(fmt::format("{}/{}/{}", key, group_size, self.rank / group_size));
  join.set_rank(self.rank % group_size);
  join.set_world_size(group_size);
  join.set_value(value);
  return connection->ask(request, timeout, "hear from all the other ranks").joined().value();
}

}  // namespace stoker::detail
