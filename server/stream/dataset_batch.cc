#include "server/stream/dataset_batch.h"

#include <algorithm>

#include "common/fail.h"
#include "common/samples.h"
#include "server/storage/merged_read.h"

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
  // To the prefetcher, each part is a row.
  const int parts = pipeline_->parts();
  const auto source_to_borrow = [&](int index) {
    auto source = pipeline_->source_of(place_.sample_of(index / parts), index % parts);
    const bool is_wanted = source && pipeline_->is_worth_borrowing(*source, index % parts);
    return is_wanted ? source : std::nullopt;
  };
  const auto load = [pipeline = pipeline_, place = place_, parts, merged = merge_reads()](
                        int index, cache::Loaded* lent) {
    // Each part lets go of it, so that its memory is free once all have had theirs.
    return pipeline->load_part(place.sample_of(index / parts), index % parts, lent,
                               merged ? std::move((*merged)[index]) : nullptr);
  };
  inputs_ = prefetcher.start({rows() * parts, source_to_borrow, load});
}

std::shared_ptr<DatasetBatch::MergedReads> DatasetBatch::merge_reads() const {
  const dataset::Schema& schema = pipeline_->dataset().schema();
  if (!schema.is_remote || !schema.pins_files || pipeline_->reads_neighbours()) return nullptr;
  const int parts = pipeline_->parts();
  std::vector<storage::Source> sources(std::size_t{1} * rows() * parts);
  // Only within runs of consecutive samples, since any other's bytes would be fetched twice.
  std::vector<storage::Source*> run;
  const auto end_run = [&] {
    storage::MergedRead::merge(run);
    run.clear();
  };
  for (int row = 0; row < rows(); ++row) {
    const std::int64_t sample = place_.sample_of(row);
    if (row > 0 && sample != place_.sample_of(row - 1) + 1) end_run();
    bool has_gap = false;
    for (int part = 0; part < parts; ++part) {
      auto source = pipeline_->source_of(sample, part);
      if (!source || !source->file || !source->file->is_remote()) continue;
      if (pipeline_->is_cached(*source, part) ||
          (pipeline_->sources().keeps_files() && pipeline_->is_worth_borrowing(*source, part))) {
        has_gap = true;
      } else {
        run.push_back(&(sources[row * parts + part] = std::move(*source)));
      }
    }
    if (has_gap) end_run();
  }
  end_run();
  const auto merged = std::make_shared<MergedReads>();
  for (storage::Source& source : sources) merged->push_back(std::move(source.merged));
  return merged;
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
  if (!is_rows_own || !inputs_) return pipeline_->load(sample);
  return pipeline_->join_parts(
      sample, [this, index](int part) { return inputs_->take(index * pipeline_->parts() + part); });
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
