#include "server/stream/shared_rows.h"

namespace stoker::stream {

Row SharedRows::row(int index) {
  std::unique_lock lock(mutex_);
  while (!rows_[index]) {
    if (rows_begun_ == rows()) {
      rendered_.wait(lock);
      continue;
    }
    // Rather than wait for a replica's worker to finish this row, render the next.
    const int next = rows_begun_++;
    lock.unlock();
    Row row = plan_->row(next);
    try {
      row.content.keep();
    } catch (...) {
      row.error = std::current_exception();
    }
    lock.lock();
    rows_[next] = std::move(row);
    rendered_.notify_all();
  }
  return rows_[index].value_or(Row());
}

}  // namespace stoker::stream
