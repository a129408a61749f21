#include "server/stream/cache_policy.h"

#include <algorithm>
#include <cmath>

namespace stoker::stream {
namespace {

/// Packing a sample or caching its pixels pays only after several visits. Under a global shuffle
/// over more nodes than this, a run of usual length brings too few to each.
constexpr int kMostNodesForPixels = 8;

/// The part of the dataset that a node visits over all epochs.
double visited_part(const proto::Pipeline& spec) {
  const double ranks = std::max(spec.share().world_size(), 1);
  if (spec.order().kind() == proto::Order::SEQUENTIAL) return 1 / ranks;
  return spec.order().node_ranks().empty() ? 1 : spec.order().node_ranks_size() / ranks;
}

}  // namespace

std::optional<cache::Tier> last_tier_of(proto::CacheLevel level) {
  if (level == proto::CACHE_AUTO) return cache::Tier::kPixels;
  if (level == proto::CACHE_PACKED) return cache::Tier::kPacked;
  if (level == proto::CACHE_ENCODED) return cache::Tier::kBorrowed;
  return level == proto::CACHE_INDEX ? std::optional(cache::Tier::kIndex) : std::nullopt;
}

cache::Policy cache_policy(const proto::Pipeline& spec, const dataset::Dataset& dataset, int rank,
                           int daemons) {
  cache::Policy policy{
      .last_tier = last_tier_of(spec.cache()),
      .group = dataset.name(),
      .visited_samples = std::llround(static_cast<double>(dataset.size()) * visited_part(spec))};
  if (spec.dataset().has_python()) policy.disk_variant = dataset.size();
  // A node that stays on its shard is the only one to read it.
  if (policy.last_tier && visited_part(spec) == 1 &&
      spec.order().kind() != proto::Order::NODE_SHUFFLED) {
    policy.rank = rank;
    policy.daemons = daemons;
  }
  const dataset::Schema& schema = dataset.schema();
  // A program may have a mask as well.
  const int sources_each =
      1 + (schema.has_masks || spec.dataset().has_python() ? 1 : 0) + schema.record_ranges;
  policy.own_sources =
      std::min(dataset.size(), std::int64_t{1} << 50) * sources_each / policy.daemons + 1;
  const bool is_spread = visited_part(spec) == 1 && spec.share().world_size() > 1;
  if (policy.last_tier == cache::Tier::kPixels && is_spread && daemons > kMostNodesForPixels) {
    policy.last_tier = cache::Tier::kBorrowed;
  }
  return policy;
}

}  // namespace stoker::stream
