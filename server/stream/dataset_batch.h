#pragma once

#include <map>

#include "common/order.h"
#include "proto/protocol.pb.h"
#include "server/stream/batch_plan.h"
#include "server/stream/prefetcher.h"
#include "server/stream/sample_pipeline.h"

namespace stoker::stream {

/// By sample.
using Substitutes = std::map<std::int64_t, proto::Substitute>;

/// The samples of a dataset at one cursor.
class DatasetBatch final : public BatchPlan {
 public:
  struct Place {
    std::shared_ptr<const EpochOrder> order;
    Schedule schedule;
    Cursor cursor;
    std::optional<std::uint64_t> pass_seed;

    std::int64_t position_of(int row) const { return schedule.position(cursor.consumed, row); }
    std::int64_t sample_of(int row) const { return order->sample_at(position_of(row)); }
  };

  DatasetBatch(std::shared_ptr<const SamplePipeline> pipeline, Place place,
               const Prefetcher& prefetcher, std::shared_ptr<const Substitutes> substitutes,
               std::atomic<std::int64_t>& rendered);

  Cursor cursor() const override { return place_.cursor; }
  int rows() const override { return place_.schedule.rows(place_.cursor.consumed); }
  Row row(int index) override;
  std::string name_of(const Row& row) const override {
    return pipeline_->dataset().path(row.sample);
  }

 private:
  /// For each part of each row.
  using MergedReads = std::vector<std::shared_ptr<storage::MergedRead>>;

  /// Null unless the dataset has remote shards or arrays.
  std::shared_ptr<MergedReads> merge_reads() const;
  RowInputs load(int index, std::int64_t sample, bool is_rows_own);
  void render_or_replace(int index, Row& row);

  std::shared_ptr<const SamplePipeline> pipeline_;
  Place place_;
  std::shared_ptr<const Substitutes> substitutes_;
  std::atomic<std::int64_t>& rendered_rows_;
  /// None for a dataset in memory.
  std::optional<Prefetcher::Batch> inputs_;
};

}  // namespace stoker::stream
