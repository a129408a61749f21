#include "server/stream/replica_group.h"

#include <algorithm>

#include "server/stream/shared_rows.h"

namespace stoker::stream {

std::shared_ptr<ReplicaGroup> ReplicaGroup::join(Registry& registry,
                                                 const SamplePipeline& pipeline) {
  // Each replica finishes rows into its own ring, so only what shapes the pixels has to agree.
  proto::Pipeline key = pipeline.spec();
  key.clear_finish();
  key.clear_mixers();
  key.clear_finish_on_device();
  key.clear_narrow_masks();
  key.clear_threads();
  key.clear_prefetch_factor();

  std::erase_if(registry, [](const auto& entry) { return entry.second.expired(); });
  auto& known =
      registry[std::to_string(pipeline.dataset().fingerprint()) + key.SerializeAsString()];
  auto group = known.lock();
  if (!group) known = group = std::make_shared<ReplicaGroup>(key.replicas());
  return group;
}

std::shared_ptr<BatchPlan> ReplicaGroup::plan_at(
    Cursor cursor, std::uint64_t digest, std::size_t window,
    const std::function<std::shared_ptr<BatchPlan>()>& make) {
  const auto offer = std::ranges::find_if(offers_, [&](const Offer& each) {
    return each.plan->cursor() == cursor && each.digest == digest;
  });
  if (offer == offers_.end()) {
    while (offers_.size() >= window) offers_.pop_front();
    return offers_.emplace_back(Offer{std::make_shared<SharedRows>(make()), digest}).plan;
  }
  auto plan = offer->plan;
  if (++offer->takers == replicas_) offers_.erase(offer);
  return plan;
}

}  // namespace stoker::stream
