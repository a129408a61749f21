#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "proto/protocol.pb.h"
#include "server/stream/dataset_batch.h"
#include "server/stream/replica_group.h"
#include "server/system/event_loop.h"

namespace stoker::stream {

/// Walks a dataset's batches from a cursor on, through the ends of epochs, and keeps some planned
/// beyond those that have slots, so that their loads are under way. For the event loop only.
class BatchPlanner final : public BatchSource, public std::enable_shared_from_this<BatchPlanner> {
 public:
  /// `rendered` counts the rows. Throws ConfigError if the epoch has no batch at that place.
  BatchPlanner(system::EventLoop& loop, std::shared_ptr<const SamplePipeline> pipeline,
               Prefetcher prefetcher, const proto::Seek& seek, ReplicaGroup::Registry& replicas,
               std::atomic<std::int64_t>& rendered);

  std::int64_t epoch_size() const { return schedule_.epoch_size(); }

  /// Nothing while an epoch's order is being worked out, and after a sampler's last index.
  std::optional<Next> next() override;

 private:
  void plan_ahead();
  void compute_order(std::int64_t epoch);

  system::EventLoop& loop_;
  std::shared_ptr<const SamplePipeline> pipeline_;
  Prefetcher prefetcher_;
  std::atomic<std::int64_t>& rendered_rows_;
  std::shared_ptr<const Substitutes> substitutes_;
  std::optional<std::uint64_t> pass_seed_;
  std::shared_ptr<const BatchWriter> writer_;
  SentSamples sent_;
  Schedule schedule_;
  std::size_t depth_;
  std::shared_ptr<ReplicaGroup> replicas_;
  /// The next batch to plan.
  std::optional<Cursor> cursor_;
  /// Of the cursor's epoch.
  std::shared_ptr<const EpochOrder> order_;
  bool computing_order_ = false;
  std::exception_ptr error_;
  std::deque<std::shared_ptr<BatchPlan>> planned_;
};

}  // namespace stoker::stream
