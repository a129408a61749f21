#pragma once

#include <condition_variable>
#include <mutex>

#include "common/order.h"
#include "server/stream/batch_plan.h"
#include "server/stream/prefetcher.h"
#include "server/stream/sample_pipeline.h"

namespace stoker::stream {

/// The samples of a dataset at one cursor. The streams of replicas can share one, which then
/// renders each row once for them all.
class DatasetBatch final : public BatchPlan {
 public:
  struct Place {
    std::shared_ptr<const EpochOrder> order;
    Schedule schedule;
    Cursor cursor;

    std::int64_t position_of(int row) const { return schedule.position(cursor.consumed, row); }
    std::int64_t sample_of(int row) const { return order->sample_at(position_of(row)); }
  };

  DatasetBatch(std::shared_ptr<const SamplePipeline> pipeline, Place place,
               const Prefetcher& prefetcher, bool is_shared, std::atomic<std::int64_t>& rendered);

  Cursor cursor() const override { return place_.cursor; }
  int rows() const override { return place_.schedule.rows(place_.cursor.consumed); }
  Row row(int index) override;
  std::string name_of(const Row& row) const override {
    return pipeline_->dataset().path(row.sample);
  }

 private:
  Row render(int index);
  void render_or_replace(int index, Row& row);

  std::shared_ptr<const SamplePipeline> pipeline_;
  Place place_;
  std::atomic<std::int64_t>& rendered_rows_;
  /// None for a dataset in memory.
  std::optional<Prefetcher::Batch> inputs_;

  std::mutex mutex_;
  std::condition_variable rendered_;
  /// Guarded by mutex_. Empty unless the batch is shared.
  std::vector<std::optional<Row>> shared_rows_;
  int rows_begun_ = 0;
};

}  // namespace stoker::stream
