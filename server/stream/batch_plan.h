#pragma once

#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "common/order.h"
#include "common/schedule.h"
#include "server/cluster/borrower.h"
#include "server/stream/read_ahead.h"
#include "server/stream/sample_pipeline.h"

namespace stoker {

struct Row {
  struct Skipped {
    std::int64_t sample = 0;
    std::string cause;
  };

  /// A stand-in's, if the row's own was skipped.
  std::int64_t sample = 0;
  bool valid = false;
  std::optional<Skipped> skipped;
  std::exception_ptr error;
  Rendered content;
};

/// The samples of one batch, with their loads under way. It knows no ring, so the streams of
/// replicas can share one plan, which then renders each row once for them all.
class BatchPlan {
 public:
  struct Source {
    std::shared_ptr<const SamplePipeline> pipeline;
    std::shared_ptr<const EpochOrder> order;
    ReadAhead& read_ahead;
    std::shared_ptr<ReadAhead::Budget> budget;
    /// Null if the stream reads everything itself.
    std::shared_ptr<Borrower> borrower;
    std::atomic<std::int64_t>& samples_decoded;
  };

  BatchPlan(Source source, const Schedule& schedule, Cursor cursor, bool shared);

  Cursor cursor() const { return cursor_; }
  int rows() const { return schedule_.rows(cursor_.consumed); }
  /// On any thread; once per row unless the plan is shared. Failures are in the row.
  Row row(int index);

 private:
  void start_loads();
  Loaded take_load(int index);
  Row render(int index);
  void render_or_replace(int index, Row& row);

  Source source_;
  Schedule schedule_;
  Cursor cursor_;
  std::shared_ptr<ReadAhead::Group> loads_;
  /// Null for the rows that are not borrowed.
  std::vector<std::shared_ptr<Borrower::Loan>> loans_;

  std::mutex mutex_;
  std::condition_variable rendered_;
  /// Guarded by mutex_. Empty unless the plan is shared.
  std::vector<std::optional<Row>> shared_rows_;
  int rows_begun_ = 0;
};

}  // namespace stoker
