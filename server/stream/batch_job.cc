#include "server/stream/batch_job.h"

#include "common/fail.h"
#include "common/failure.h"
#include "server/stream/gauges.h"
#include "server/system/memory_claim.h"

namespace stoker::stream {
namespace {

bool is_out_of_memory(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& caught) {
    return dynamic_cast<const system::OutOfMemory*>(&caught) != nullptr;
  }
}

/// Masks may differ in their channels.
Shapes widest_shapes(const std::vector<Row>& rows) {
  Shapes shapes = rows.front().content.shapes();
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < std::min(shapes.size(), row.content.pictures.size()); ++i) {
      shapes[i].channels =
          std::max(shapes[i].channels, row.content.pictures[i].image.shape.channels);
    }
  }
  return shapes;
}

}  // namespace

BatchJob::BatchJob(BatchSource::Next batch, const Shapes& guess, bool has_time_to_spare)
    : writer_(std::move(batch.writer)),
      cursor_(batch.plan->cursor()),
      plan_(std::move(batch.plan)),
      rows_(plan_->rows()),
      stats_(rows_.size(), {.has_time_to_spare = has_time_to_spare}) {
  if (are_known(guess) && !writer_->needs_all_rows()) shapes_ = guess;
  // The count runs on from batch to batch, however small those are.
  static int until_timed = 0;
  for (; until_timed < rows(); until_timed += kRowsPerTimedRow) stats_[until_timed].is_timed = true;
  until_timed -= rows();
}

void BatchJob::begin_round(std::shared_ptr<const Slot> slot) {
  slot_ = std::move(slot);
  if (shapes_) layout_ = writer_->layout(*shapes_, rows());
  state_ = State::kRunning;
}

void BatchJob::run_row(int index) {
  if (cancelled_ || row_without_memory_ >= 0) return;
  Row& row = rows_[index];
  system::thread_stats = stats_[index];
  try {
    if (plan_) row = plan_->row(index);
    if (!row.error && shapes_ && writer_->fits(row.content, *shapes_)) {
      writer_->write(row.content, partners_.empty() ? BatchWriter::Partner() : partners_[index],
                     layout_, index, slot_->data);
      if (partners_.empty()) row.content.let_go();
    } else if (!row.error) {
      // A failed row's pictures may still point into another worker's scratch memory.
      row.content.keep();
    }
  } catch (...) {
    row.error = std::current_exception();
  }
  stats_[index] = system::thread_stats;
  if (row.error && is_out_of_memory(row.error)) row_without_memory_ = index;
}

proto::Totals BatchJob::cost() const {
  proto::Totals totals;
  if (error_) return totals;
  for (const system::SampleStats& stats : stats_) book(stats, totals);
  return totals;
}

void BatchJob::end_round() {
  const auto plan = std::exchange(plan_, nullptr);
  if (cancelled_) {
    slot_.reset();
  } else if (const auto error = first_error(plan.get())) {
    fail_with(error);
  } else if (shapes_ && writer_->fits(rows_.front().content, *shapes_)) {
    for (Row& row : rows_) row.content.let_go();
    state_ = State::kDone;
  } else {
    shapes_ = widest_shapes(rows_);
    if (writer_->mixes()) pair_rows();
    slot_.reset();
    state_ = State::kWaiting;
  }
}

/// As torch's roll() would, among the valid rows alone.
void BatchJob::pair_rows() {
  const RowMix mix = writer_->draw_mix(cursor_, rows_.front().content.shapes().front());
  partners_.resize(rows_.size());
  int previous = rows() - 1;
  while (previous > 0 && !rows_[previous].valid) --previous;
  for (int row = 0; row < rows(); ++row) {
    if (!rows_[row].valid) continue;
    partners_[row] = {&rows_[previous].content, previous, mix};
    previous = row;
  }
}

/// Shapes can differ only in the first round, which still has the plan.
std::exception_ptr BatchJob::first_error(const BatchPlan* plan) const {
  if (row_without_memory_ >= 0) return rows_[row_without_memory_].error;
  const Row& first = rows_.front();
  const Shapes usual = first.content.shapes();
  for (const Row& row : rows_) {
    if (row.error) return row.error;
    if (writer_->fits(row.content, usual)) continue;
    const Shapes shapes = row.content.shapes();
    const auto [one, other] = std::ranges::mismatch(usual, shapes);
    return std::make_exception_ptr(ConfigError(fmt::format(
        "images of unequal size cannot share a batch: {} gives {} x {}, and {} gives {} x {}; "
        "resize or crop them to one size",
        plan->name_of(first), one->height, one->width, plan->name_of(row), other->height,
        other->width)));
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
    for (const Row& row : rows_) {
      if (row.error) ready.add_unreadable(row.skipped ? row.skipped->sample : row.sample);
    }
    return nullptr;
  }
  ready.set_slot_offset_bytes(slot_->offset_bytes);
  for (const ArrayLayout& array : layout_) to_proto(array, *ready.add_arrays());
  for (const Row& row : rows_) {
    ready.add_indices(row.sample);
    ready.add_valid(row.valid);
    if (writer_->has_captions()) ready.add_captions(row.content.caption);
    for (const proto::Trap& trap : row.content.traps) {
      if (std::ranges::count(ready.traps(), trap.kind(), &proto::Trap::kind) == 0) {
        *ready.add_traps() = trap;
      }
    }
    if (!row.skipped) continue;
    proto::Damage& damage = *ready.add_skipped();
    damage.set_sample(row.skipped->sample);
    damage.set_message(row.skipped->cause);
  }
  return std::move(slot_);
}

}  // namespace stoker::stream
