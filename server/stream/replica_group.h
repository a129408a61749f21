#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "server/stream/batch_plan.h"
#include "server/stream/sample_pipeline.h"

namespace stoker::stream {

/// The recent plans of streams that ask for the same batches. No stream ever waits for another:
/// one that falls too far behind renders the same bytes for itself. For the event loop only.
class ReplicaGroup {
 public:
  using Registry = std::map<std::string, std::weak_ptr<ReplicaGroup>>;

  explicit ReplicaGroup(int replicas) : replicas_(replicas) {}
  static std::shared_ptr<ReplicaGroup> join(Registry& registry, const SamplePipeline& pipeline);

  /// Offers a new plan to the others until all have taken it, or `window` newer ones exist.
  /// `digest` tells apart the plans for one cursor.
  std::shared_ptr<BatchPlan> plan_at(Cursor cursor, std::uint64_t digest, std::size_t window,
                                     const std::function<std::shared_ptr<BatchPlan>()>& make);

 private:
  struct Offer {
    std::shared_ptr<BatchPlan> plan;
    std::uint64_t digest = 0;
    int takers = 1;
  };

  int replicas_;
  std::deque<Offer> offers_;
};

}  // namespace stoker::stream
