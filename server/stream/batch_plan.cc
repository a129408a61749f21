#include "server/stream/batch_plan.h"

#include <algorithm>

#include "common/fail.h"
#include "common/samples.h"

namespace stoker {

BatchPlan::BatchPlan(Source source, const Schedule& schedule, Cursor cursor, bool shared)
    : source_(std::move(source)),
      schedule_(schedule),
      cursor_(cursor),
      shared_rows_(shared ? rows() : 0) {
  if (source_.pipeline->dataset().schema().reads_storage()) start_loads();
}

void BatchPlan::start_loads() {
  const auto sample_at = [order = source_.order, schedule = schedule_,
                          cursor = cursor_](int index) {
    return order->sample_at(schedule.position(cursor.consumed, index));
  };
  loads_ = source_.read_ahead.new_group(
      rows(),
      [sample_at, pipeline = source_.pipeline](int index) {
        return pipeline->load(sample_at(index));
      },
      source_.budget);
  loans_.resize(rows());
  std::vector<int> direct;
  for (int index = 0; index < rows(); ++index) {
    if (source_.borrower && source_.pipeline->source().is_worth_borrowing(sample_at(index))) {
      loans_[index] = source_.borrower->want(
          sample_at(index),
          [&read_ahead = source_.read_ahead, weak = std::weak_ptr(loads_), index] {
            if (const auto loads = weak.lock()) read_ahead.queue(loads, {&index, 1});
          });
    }
    if (!loans_[index] || !source_.borrower->with_files()) direct.push_back(index);
  }
  source_.read_ahead.queue(loads_, direct);
}

Loaded BatchPlan::take_load(int index) {
  const StageTimer timer(Stage::kRead);
  if (!loans_[index]) return source_.read_ahead.take(*loads_, index);
  Loaded lent = source_.borrower->collect(*loans_[index]);
  if (lent.file) {
    lent.record = source_.pipeline->load_record(
        source_.order->sample_at(schedule_.position(cursor_.consumed, index)));
    return lent;
  }
  Loaded loaded = source_.read_ahead.take(*loads_, index);
  loaded.index_digest = lent.index_digest;
  loaded.index_marks = std::move(lent.index_marks);
  loaded.share_index = std::move(lent.share_index);
  return loaded;
}

Row BatchPlan::row(int index) {
  if (shared_rows_.empty()) return render(index);
  std::unique_lock lock(mutex_);
  while (!shared_rows_[index]) {
    if (rows_begun_ == rows()) {
      rendered_.wait(lock);
      continue;
    }
    // Rather than wait for a replica's worker to finish this row, render the next.
    const int next = rows_begun_++;
    lock.unlock();
    Row row = render(next);
    lock.lock();
    shared_rows_[next] = std::move(row);
    rendered_.notify_all();
  }
  return shared_rows_[index].value_or(Row());
}

Row BatchPlan::render(int index) {
  Row row;
  try {
    render_or_replace(index, row);
    if (!shared_rows_.empty()) row.content.keep();
    source_.samples_decoded.fetch_add(1, std::memory_order_relaxed);
  } catch (...) {
    row.error = std::current_exception();
  }
  return row;
}

void BatchPlan::render_or_replace(int index, Row& row) {
  const SamplePipeline& pipeline = *source_.pipeline;
  const EpochOrder& order = *source_.order;
  const std::int64_t position = schedule_.position(cursor_.consumed, index);
  const std::int64_t candidates = std::min(schedule_.epoch_size(), kMaxStandInSearch);
  for (std::int64_t step = 0; step < candidates; ++step) {
    row.sample = order.sample_at(position + step * order.stride());
    row.valid = step == 0 && position < schedule_.epoch_size();
    try {
      Loaded loaded = step == 0 && loads_ ? take_load(index) : pipeline.load(row.sample);
      row.content = pipeline.render(row.sample, loaded, cursor_.epoch, position);
      return;
    } catch (const SampleError& error) {
      if (!pipeline.spec().skip_damaged()) throw;
      if (!row.skipped) row.skipped = {row.sample, error.what()};
    }
  }
  fail<SampleError>("{}; and nothing can stand in, since all {} samples from there on are damaged",
                    row.skipped.value_or(Row::Skipped()).cause, candidates);
}

}  // namespace stoker
