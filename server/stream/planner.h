#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "server/stream/workshop.h"

namespace stoker {

/// Walks a stream's batches from a cursor on, through the ends of epochs, and keeps some planned
/// beyond those that have slots, so that their loads are under way. For the event loop only.
class Planner : public std::enable_shared_from_this<Planner> {
 public:
  /// `sent` is all that a SENT order has. `on_progress` is called when next() has more to
  /// give. Throws ConfigError.
  Planner(Workshop& workshop, std::shared_ptr<const SamplePipeline> pipeline,
          std::shared_ptr<Borrower> borrower, Cursor start, const proto::Sampled& sent,
          std::function<void()> on_progress);

  std::int64_t epoch_size() const { return schedule_.epoch_size(); }
  /// Null while an epoch's order is being worked out, or if there is no more. Throws if that
  /// failed.
  std::shared_ptr<BatchPlan> next();

 private:
  void plan_ahead();
  void compute_order(std::int64_t epoch);

  Workshop& workshop_;
  std::shared_ptr<const SamplePipeline> pipeline_;
  std::shared_ptr<Borrower> borrower_;
  std::function<void()> on_progress_;
  SentSamples sent_;
  Schedule schedule_;
  std::size_t depth_;
  std::shared_ptr<ReadAhead::Budget> budget_ =
      workshop_.read_ahead.new_budget(pipeline_->dataset());
  std::shared_ptr<ReplicaGroup> replicas_;

  /// The next batch to plan.
  std::optional<Cursor> cursor_;
  /// Of the cursor's epoch.
  std::shared_ptr<const EpochOrder> order_;
  bool computing_order_ = false;
  std::exception_ptr error_;
  std::deque<std::shared_ptr<BatchPlan>> planned_;
};

}  // namespace stoker
