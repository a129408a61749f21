#include "server/stream/planner.h"

#include <algorithm>

#include "common/fail.h"

namespace stoker {
namespace {

constexpr std::int64_t kSamplesAhead = 512;
constexpr std::int64_t kMaxEpoch = std::int64_t{1} << 32;

}  // namespace

Planner::Planner(Workshop& workshop, std::shared_ptr<const ImagePipeline> pipeline,
                 std::shared_ptr<Borrower> borrower, Cursor start, std::vector<std::int64_t> sent,
                 std::function<void()> on_progress)
    : workshop_(workshop),
      pipeline_(std::move(pipeline)),
      borrower_(std::move(borrower)),
      on_progress_(std::move(on_progress)),
      is_sent_(pipeline_->spec().order().kind() == proto::Order::SENT),
      schedule_(pipeline_->spec().share(),
                is_sent_ ? std::ssize(sent) : pipeline_->dataset().size()),
      depth_(std::min((borrower_ ? borrower_->horizon() : kSamplesAhead) /
                          pipeline_->spec().share().batch_size(),
                      schedule_.batches_left(0)) +
             1),
      cursor_(start) {
  if (start.epoch < 0 || start.epoch > kMaxEpoch || start.consumed < 0 ||
      schedule_.rows(start.consumed) == 0) {
    fail<ConfigError>("epoch {} has no batch at position {}", start.epoch, start.consumed);
  }
  const std::int64_t size = pipeline_->dataset().size();
  for (const std::int64_t sample : sent) {
    if (sample < 0 || sample >= size) {
      fail<ConfigError>("the sampler gave index {}, but the dataset has {} samples", sample, size);
    }
  }
  if (is_sent_) {
    order_ = listed_order(std::move(sent));
  } else if (pipeline_->spec().replicas() > 1) {
    replicas_ = ReplicaGroup::join(workshop_.replica_groups, *pipeline_);
  }
}

std::shared_ptr<BatchPlan> Planner::next() {
  plan_ahead();
  if (planned_.empty()) {
    if (error_) std::rethrow_exception(error_);
    return nullptr;
  }
  auto plan = std::move(planned_.front());
  planned_.pop_front();
  return plan;
}

void Planner::plan_ahead() {
  while (cursor_ && planned_.size() < depth_) {
    const Cursor cursor = *cursor_;
    if (!order_) {
      if (!computing_order_ && !error_) compute_order(cursor.epoch);
      return;
    }
    const auto make = [&] {
      return std::make_shared<BatchPlan>(
          BatchPlan::Source{pipeline_, order_, workshop_.read_ahead, budget_, borrower_,
                            workshop_.counters.samples_decoded},
          schedule_, cursor, replicas_ != nullptr);
    };
    const std::size_t slots = ring_slots(pipeline_->spec().prefetch_factor());
    planned_.push_back(replicas_ ? replicas_->plan_at(cursor, depth_ + 2 * slots, make) : make());

    cursor_ = schedule_.following(cursor);
    if (cursor_->epoch != cursor.epoch) {
      order_.reset();
      if (is_sent_) cursor_.reset();
    }
  }
}

void Planner::compute_order(std::int64_t epoch) {
  computing_order_ = true;
  const auto order = std::make_shared<std::shared_ptr<const EpochOrder>>();
  workshop_.loop.offload(
      [order, epoch, pipeline = pipeline_] {
        *order = computed_order(pipeline->spec().order(), epoch, pipeline->dataset().size());
      },
      [order, weak = weak_from_this()](const std::exception_ptr& error) {
        const auto self = weak.lock();
        if (!self) return;
        self->computing_order_ = false;
        self->order_ = *order;
        self->error_ = error;
        self->on_progress_();
      });
}

}  // namespace stoker
