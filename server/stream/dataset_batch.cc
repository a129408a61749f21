#include "server/stream/dataset_batch.h"

#include <algorithm>

#include "common/fail.h"
#include "common/samples.h"

namespace stoker::stream {

DatasetBatch::DatasetBatch(std::shared_ptr<const SamplePipeline> pipeline, Place place,
                           const Prefetcher& prefetcher,
                           std::shared_ptr<const Substitutes> substitutes,
                           std::atomic<std::int64_t>& rendered)
    : pipeline_(std::move(pipeline)),
      place_(std::move(place)),
      substitutes_(std::move(substitutes)),
      rendered_rows_(rendered) {
  if (!pipeline_->dataset().schema().reads_storage()) return;
  inputs_ = prefetcher.start(
      {rows(), [&](int row) { return pipeline_->source_to_borrow(place_.sample_of(row)); },
       [pipeline = pipeline_, place = place_](int row, cache::Loaded* lent) {
         return pipeline->load(place.sample_of(row), lent);
       }});
}

Row DatasetBatch::row(int index) {
  Row row;
  try {
    render_or_replace(index, row);
    rendered_rows_.fetch_add(1, std::memory_order_relaxed);
  } catch (...) {
    row.error = std::current_exception();
  }
  return row;
}

RowInputs DatasetBatch::load(int index, std::int64_t sample, bool is_rows_own) {
  if (const auto found = substitutes_->find(sample); found != substitutes_->end()) {
    return pipeline_->load(found->second);
  }
  return is_rows_own && inputs_ ? inputs_->take(index) : pipeline_->load(sample);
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
      RowInputs inputs = load(index, row.sample, step == 0);
      row.content = pipeline.render(
          row.sample, inputs, pipeline.random_at(place_.cursor.epoch, position, place_.pass_seed));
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
