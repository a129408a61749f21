#include "server/stream/batch_job.h"

#include "common/fail.h"
#include "common/failure.h"
#include "server/stream/gauges.h"

namespace stoker {

BatchJob::BatchJob(std::shared_ptr<const ImagePipeline> pipeline, std::shared_ptr<BatchPlan> plan,
                   const Shape& guess)
    : pipeline_(std::move(pipeline)),
      cursor_(plan->cursor()),
      plan_(std::move(plan)),
      rows_(plan_->rows()),
      efforts_(rows_.size()),
      shape_(guess) {
  // The count runs on from batch to batch, however small those are.
  static int until_timed = 0;
  for (; until_timed < rows(); until_timed += kRowsPerTimedRow)
    efforts_[until_timed].is_timed = true;
  until_timed -= rows();
}

void BatchJob::begin_round(std::shared_ptr<const Slot> slot) {
  slot_ = std::move(slot);
  layout_ = pipeline_->layout(shape_, rows());
  state_ = State::kRunning;
}

void BatchJob::run_row(int index) {
  if (cancelled_) return;
  Row& row = rows_[index];
  thread_effort = efforts_[index];
  try {
    if (plan_) row = plan_->row(index);
    if (!row.error && row.image.shape == shape_) {
      pipeline_->write(row.sample, row.image, layout_, index, slot_->data);
      row.kept.reset();
    } else {
      row.keep();
    }
  } catch (...) {
    row.error = std::current_exception();
  }
  efforts_[index] = thread_effort;
}

proto::Totals BatchJob::cost() const {
  proto::Totals totals;
  if (error_) return totals;
  for (const Effort& effort : efforts_) book(effort, totals);
  return totals;
}

void BatchJob::end_round() {
  plan_.reset();
  if (cancelled_) {
    slot_.reset();
  } else if (const auto error = first_error()) {
    fail_with(error);
  } else if (rows_.front().image.shape == shape_) {
    state_ = State::kDone;
  } else {
    shape_ = rows_.front().image.shape;
    slot_.reset();
    state_ = State::kWaiting;
  }
}

std::exception_ptr BatchJob::first_error() const {
  const Row& first = rows_.front();
  for (const Row& row : rows_) {
    if (row.error) return row.error;
    if (row.image.shape == first.image.shape) continue;
    return std::make_exception_ptr(ConfigError(fmt::format(
        "images of unequal size cannot share a batch: {} gives {} x {}, and {} gives {} x {}; "
        "resize or crop them to one size",
        pipeline_->dataset().path(first.sample), first.image.shape.height, first.image.shape.width,
        pipeline_->dataset().path(row.sample), row.image.shape.height, row.image.shape.width)));
  }
  return nullptr;
}

void BatchJob::fail_with(std::exception_ptr error) {
  error_ = std::move(error);
  slot_.reset();
  state_ = State::kDone;
}

std::shared_ptr<const Slot> BatchJob::deliver(proto::Ready& ready) {
  ready.set_epoch(cursor_.epoch);
  ready.set_consumed(cursor_.consumed);
  if (error_) {
    *ready.mutable_failure() = to_failure(error_);
    return nullptr;
  }
  ready.set_slot_offset_bytes(slot_->offset_bytes);
  for (const ArrayLayout& array : layout_) to_proto(array, *ready.add_arrays());
  for (const Row& row : rows_) {
    ready.add_indices(row.sample);
    ready.add_valid(row.valid);
    if (!row.skipped) continue;
    proto::Damage& damage = *ready.add_skipped();
    damage.set_sample(row.skipped->sample);
    damage.set_message(row.skipped->cause);
  }
  return std::move(slot_);
}

}  // namespace stoker
