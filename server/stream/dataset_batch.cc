#include "server/stream/dataset_batch.h"

#include <algorithm>

#include "common/fail.h"
#include "common/samples.h"

namespace stoker::stream {

DatasetBatch::DatasetBatch(std::shared_ptr<const SamplePipeline> pipeline, Place place,
                           const Prefetcher& prefetcher, bool is_shared,
                           std::atomic<std::int64_t>& rendered)
    : pipeline_(std::move(pipeline)),
      place_(std::move(place)),
      rendered_rows_(rendered),
      shared_rows_(is_shared ? rows() : 0) {
  if (!pipeline_->dataset().schema().reads_storage()) return;
  inputs_ = prefetcher.start(
      {rows(), [&](int row) { return pipeline_->source_to_borrow(place_.sample_of(row)); },
       [pipeline = pipeline_, place = place_](int row, cache::Loaded* lent) {
         return pipeline->load(place.sample_of(row), lent);
       }});
}

Row DatasetBatch::row(int index) {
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

Row DatasetBatch::render(int index) {
  Row row;
  try {
    render_or_replace(index, row);
    if (!shared_rows_.empty()) row.content.keep();
    rendered_rows_.fetch_add(1, std::memory_order_relaxed);
  } catch (...) {
    row.error = std::current_exception();
  }
  return row;
}

void DatasetBatch::render_or_replace(int index, Row& row) {
  const SamplePipeline& pipeline = *pipeline_;
  const EpochOrder& order = *place_.order;
  const std::int64_t position = place_.position_of(index);
  const std::int64_t candidates = std::min(place_.schedule.epoch_size(), kMaxStandInSearch);
  for (std::int64_t step = 0; step < candidates; ++step) {
    row.sample = order.sample_at(position + step * order.stride());
    row.valid = step == 0 && position < place_.schedule.epoch_size();
    try {
      RowInputs inputs = step == 0 && inputs_ ? inputs_->take(index) : pipeline.load(row.sample);
      row.content = pipeline.render(row.sample, inputs, place_.cursor.epoch, position);
      return;
    } catch (const SampleError& error) {
      if (!pipeline.spec().skip_damaged()) throw;
      if (!row.skipped) row.skipped = {row.sample, error.what()};
    }
  }
  fail<SampleError>("{}; and nothing can stand in, since all {} samples from there on are damaged",
                    row.skipped.value_or(Row::Skipped()).cause, candidates);
}

}  // namespace stoker::stream
