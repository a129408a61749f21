#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "server/stream/batch_plan.h"
#include "server/stream/ring.h"
#include "server/system/sample_stats.h"

namespace stoker::proto {
class Ready;
class Totals;
}  // namespace stoker::proto

namespace stoker::stream {

/// Fills one slot from a plan. The slot is laid out for a guess at the images' shape. Where the
/// guess is wrong or there is none, or rows are mixed, they are kept aside and written in a second
/// round.
/// Workers call run_row() during a round; all else happens on the event loop, between rounds.
class BatchJob {
 public:
  enum class State : std::uint8_t { kWaiting, kRunning, kDone };

  BatchJob(BatchSource::Next batch, const Shapes& guess, bool has_time_to_spare);

  const BatchWriter& writer() const { return *writer_; }
  State state() const { return state_; }
  int rows() const { return static_cast<int>(rows_.size()); }
  /// None if the next round takes no slot.
  const std::optional<Shapes>& shapes() const { return shapes_; }

  void begin_round(std::shared_ptr<const Slot> slot);
  void run_row(int index);
  /// Leaves the job done, or waiting for a slot for the shape that it found.
  void end_round();
  void fail_with(std::exception_ptr error);
  /// May be called during a round, whose remaining rows then do nothing.
  void cancel() { cancelled_ = true; }

  /// What making it took.
  proto::Totals cost() const;
  std::size_t size_bytes() const { return error_ ? 0 : extent_bytes(layout_); }
  /// Describes the batch or its failure, and gives up the slot, if there is one.
  std::shared_ptr<const Slot> deliver(proto::Ready& ready);

 private:
  std::exception_ptr first_error(const BatchPlan* plan) const;
  void pair_rows();

  std::shared_ptr<const BatchWriter> writer_;
  Cursor cursor_;
  /// Null after the first round.
  std::shared_ptr<BatchPlan> plan_;
  std::vector<Row> rows_;
  std::vector<system::SampleStats> stats_;
  std::optional<Shapes> shapes_;
  /// Empty unless the rows are mixed.
  std::vector<BatchWriter::Partner> partners_;
  std::vector<ArrayLayout> layout_;
  std::shared_ptr<const Slot> slot_;
  State state_ = State::kWaiting;
  std::exception_ptr error_;
  std::atomic<bool> cancelled_ = false;
  /// A row that has run out of memory, or -1. Once there is one, the other rows are not tried.
  std::atomic<int> row_without_memory_ = -1;
};

}  // namespace stoker::stream
