#include "client/src/epochs/sharding.h"

#include <fmt/ranges.h>
#include <xxhash.h>

#include "client/src/epochs/node_share.h"
#include "common/fail.h"

namespace stoker {
namespace {

proto::Order::Kind order_kind(const LoaderOptions& options, Sampling::Kind sampler, bool is_mix) {
  const Shuffle shuffle = options.shuffle;
  if (is_mix && (!options.weights.empty() || shuffle == Shuffle::kNode)) {
    throw ConfigError(
        "a Mix decides its own order; leave out the loader's weights, and shuffle=\"node\"");
  }
  if (is_mix && sampler != Sampling::Kind::kForeign) return proto::Order::MIXED;
  if (!options.weights.empty()) {
    if (shuffle != Shuffle::kNode && sampler != Sampling::Kind::kForeign)
      return proto::Order::WEIGHTED;
    throw ConfigError("weights decide the order; leave out the sampler, or shuffle=\"node\"");
  }
  if (sampler == Sampling::Kind::kForeign) return proto::Order::SENT;
  if (shuffle == Shuffle::kNone) return proto::Order::SEQUENTIAL;
  if (sampler == Sampling::Kind::kTorchDistributed) return proto::Order::TORCH_SHUFFLED;
  return shuffle == Shuffle::kNode ? proto::Order::NODE_SHUFFLED : proto::Order::SHUFFLED;
}

void shard(const Placement& placement, int replicas, const proto::Welcome& daemon,
           Sharding& sharding) {
  if (replicas < 1 || placement.world_size % replicas != 0) {
    fail<ConfigError>("replicas is {}, but must divide the world size of {}", replicas,
                      placement.world_size);
  }
  sharding.share.set_world_size(placement.world_size / replicas);
  sharding.share.set_rank(placement.rank / replicas);
  if (sharding.order.kind() != proto::Order::NODE_SHUFFLED) return;
  const NodeShare node = node_share(placement, replicas, daemon);
  sharding.share.set_rank(node.rank);
  sharding.order.mutable_node_ranks()->Assign(node.ranks.begin(), node.ranks.end());
  sharding.order.set_world_size(sharding.share.world_size());
}

std::string layout_of(const Sharding& sharding, const Placement& placement, int daemons) {
  switch (sharding.order.kind()) {
    case proto::Order::SEQUENTIAL:
      return "sequential";
    case proto::Order::SHUFFLED:
    case proto::Order::MIXED:
      return "shuffled";
    case proto::Order::TORCH_SHUFFLED:
      return "shuffled by DistributedSampler";
    case proto::Order::WEIGHTED:
      return "weighted";
    case proto::Order::NODE_SHUFFLED:
      return fmt::format("shuffled within {} nodes for {} ranks{}", daemons,
                         sharding.share.world_size(),
                         placement.spread.empty() ? "" : ", spread " + placement.spread);
    default:
      return fmt::format("given by a sampler on each of {} ranks", placement.world_size);
  }
}

std::string layout_of(const proto::Mixture& mixture) {
  constexpr int kMaxSpelled = 8;
  if (mixture.counts().empty()) return "";
  const std::string spelled =
      fmt::format("{} of {}", fmt::join(mixture.counts(), "+"), fmt::join(mixture.sizes(), "+"));
  if (mixture.counts_size() <= kMaxSpelled)
    return fmt::format(", and mixed as {} samples", spelled);
  return fmt::format(", and mixed from {} datasets as {:x}", mixture.counts_size(),
                     XXH3_64bits(spelled.data(), spelled.size()));
}

}  // namespace

std::optional<Placement> placement_of(const LoaderOptions& options, const Sampling& sampling) {
  auto launched = launcher_placement();
  auto given = sampling.process_group;
  if (options.rank && options.world_size) {
    given = {*options.rank, *options.world_size};
  } else if (options.rank || options.world_size) {
    throw ConfigError("rank and world_size go together; give both, or distributed=True");
  }
  if (!given) return launched;
  const auto [rank, world_size] = *given;
  if (rank < 0 || rank >= world_size) {
    fail<ConfigError>("rank {} is outside a world of size {}", rank, world_size);
  }
  // The launcher's place on the host counts only if it speaks of the same world.
  if (!launched || launched->world_size != world_size) return Placement{rank, world_size};
  launched->rank = rank;
  return launched;
}

Sharding plan_sharding(const LoaderOptions& options, const Sampling& sampling,
                       const proto::Welcome& daemon, const proto::Mixture& mixture) {
  const bool is_mix = !mixture.counts().empty();
  const auto known = placement_of(options, sampling);
  const bool is_foreign = sampling.kind == Sampling::Kind::kForeign;
  const bool is_sharded =
      !is_foreign && (options.distributed || options.rank || options.shuffle == Shuffle::kNode);
  Sharding sharding;
  sharding.order.set_kind(order_kind(options, sampling.kind, is_mix));
  if (is_mix) *sharding.order.mutable_mixture() = mixture;
  sharding.share.set_world_size(1);
  sharding.share.set_batch_size(options.batch_size);
  sharding.share.set_drop_last(options.drop_last);
  sharding.share.set_drop_tail(sampling.drop_tail);
  sharding.augment_seed = options.seed.value_or(sampling.default_seed);
  sharding.order.set_seed(sharding.augment_seed);

  const Placement placement = known.value_or(Placement());
  if (is_sharded) {
    const Placement of_daemon{daemon.rank(), daemon.size(),
                              Placement::Local{daemon.host_rank(), daemon.host_size()}};
    shard(known.value_or(of_daemon), options.replicas, daemon, sharding);
    sharding.order.set_seed(sampling.kind == Sampling::Kind::kTorchDistributed
                                ? sampling.sampler_seed
                                : options.seed.value_or(0));
    // Replicas often seed torch apart, but must get the same pixels.
    if (options.replicas > 1) sharding.augment_seed = options.seed.value_or(sharding.order.seed());
  } else if (options.replicas != 1) {
    throw ConfigError("replicas needs distributed=True, or rank and world_size");
  } else if (is_foreign) {
    sharding.augment_salt = placement.rank;
    sharding.order.set_seed(options.seed.value_or(sampling.sampler_seed));
  } else if (is_mix && options.shuffle == Shuffle::kNone) {
    // Without a shuffle, every run is expected to give the same.
    sharding.order.set_seed(options.seed.value_or(0));
  } else if (sharding.order.kind() != proto::Order::SEQUENTIAL) {
    sharding.repeating_ranks = placement.world_size;
  }
  sharding.shares_epochs = is_sharded || (is_mix && is_foreign && placement.world_size > 1);
  sharding.layout = layout_of(sharding, placement, daemon.size()) + layout_of(mixture);
  return sharding;
}

}  // namespace stoker
