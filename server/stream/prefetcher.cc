#include "server/stream/prefetcher.h"

namespace stoker::stream {

Prefetcher::Batch Prefetcher::start(Rows rows) const {
  Batch batch;
  batch.read_ahead_ = &read_ahead_;
  batch.borrower_ = borrower_;
  batch.loads_ = read_ahead_.new_group(
      rows.count, [load = rows.load](int row) { return load(row, nullptr); }, budget_);
  batch.load_ = std::move(rows.load);
  batch.loans_.resize(rows.count);
  std::vector<int> direct;
  for (int row = 0; row < rows.count; ++row) {
    if (auto source = borrower_ ? rows.source_to_borrow(row) : std::nullopt) {
      batch.loans_[row] = borrower_->want(
          std::move(*source), [&read_ahead = read_ahead_, weak = std::weak_ptr(batch.loads_), row] {
            if (const auto loads = weak.lock()) read_ahead.queue(loads, {&row, 1});
          });
    }
    if (!batch.loans_[row] || !borrower_->with_files()) direct.push_back(row);
  }
  read_ahead_.queue(batch.loads_, direct);
  return batch;
}

RowInputs Prefetcher::Batch::take(int row) {
  const system::StageTimer timer(system::Stage::kRead);
  if (!loans_[row]) return read_ahead_->take(*loads_, row);
  cache::Loaded lent = borrower_->collect(*loans_[row]);
  if (lent.holder) return load_(row, &lent);
  RowInputs inputs = read_ahead_->take(*loads_, row);
  cache::Loaded& file = inputs.files.front();
  if (!lent.index_marks.empty()) {
    file.index_digest = lent.index_digest;
    file.index_marks = std::move(lent.index_marks);
  }
  file.share_index = std::move(lent.share_index);
  return inputs;
}

}  // namespace stoker::stream
