#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <vector>

#include "server/stream/batch_plan.h"

namespace stoker::stream {

/// A plan that the streams of replicas share. It renders each row once for them all.
class SharedRows final : public BatchPlan {
 public:
  explicit SharedRows(std::shared_ptr<BatchPlan> plan)
      : plan_(std::move(plan)), rows_(plan_->rows()) {}

  Cursor cursor() const override { return plan_->cursor(); }
  int rows() const override { return plan_->rows(); }
  Row row(int index) override;
  std::string name_of(const Row& row) const override { return plan_->name_of(row); }

 private:
  std::shared_ptr<BatchPlan> plan_;

  std::mutex mutex_;
  std::condition_variable rendered_;
  /// Both guarded by mutex_.
  std::vector<std::optional<Row>> rows_;
  int rows_begun_ = 0;
};

}  // namespace stoker::stream
