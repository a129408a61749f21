#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "server/cluster/borrower.h"
#include "server/stream/read_ahead.h"

namespace stoker::stream {

/// Gets one stream's inputs ahead of their use, from storage, the cache or the daemon that owns
/// them.
class Prefetcher {
 public:
  /// How a batch's rows are loaded.
  struct Rows {
    int count = 0;
    /// The row's first source, if that is worth borrowing. Called only within start().
    std::function<std::optional<storage::Source>(int row)> source_to_borrow;
    /// On any thread, even after the batch is dropped. `lent` is the first source's file, or null.
    std::function<RowInputs(int row, cache::Loaded* lent)> load;
  };

  /// One batch's loads. Dropping it cancels those that have not begun.
  class Batch {
   public:
    /// On a worker, at most once for each row. Waits, and throws what loading threw.
    RowInputs take(int row);

   private:
    friend class Prefetcher;

    ReadAhead* read_ahead_ = nullptr;
    std::shared_ptr<cluster::Borrower> borrower_;
    std::function<RowInputs(int, cache::Loaded*)> load_;
    std::shared_ptr<ReadAhead::Group> loads_;
    /// Null for the rows that are not borrowed.
    std::vector<std::shared_ptr<cluster::Borrower::Loan>> loans_;
  };

  /// `name` is the dataset's. `borrower` is null if the stream reads everything itself.
  Prefetcher(ReadAhead& read_ahead, const std::string& name,
             std::shared_ptr<cluster::Borrower> borrower = nullptr)
      : read_ahead_(read_ahead),
        budget_(read_ahead.new_budget(name)),
        borrower_(std::move(borrower)) {}

  /// How many samples it would like to know in advance.
  std::int64_t horizon() const { return borrower_ ? borrower_->horizon() : 512; }

  /// On the event loop, in the order of need.
  Batch start(Rows rows) const;

 private:
  ReadAhead& read_ahead_;
  std::shared_ptr<ReadAhead::Budget> budget_;
  std::shared_ptr<cluster::Borrower> borrower_;
};

}  // namespace stoker::stream
