#pragma once

// Makes blocking loads asynchronous. Whoever comes first does a load: a reader thread, or the
// worker that needs it. While loads do not block, as from the page cache, the readers sleep and
// each worker loads its own sample, which saves two context switches and keeps the bytes in its
// CPU's cache. Each dataset is judged by itself, and has readers of its own, so one on slow storage
// does not hold up another. One mutex guards all state; loads run outside it.

#include <condition_variable>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "server/stream/row_inputs.h"

namespace stoker::stream {

class ReadAhead {
 public:
  /// Bounds the bytes that one stream has loaded and not yet used.
  struct Budget;
  /// One batch's loads. Dropping it cancels those that have not begun.
  class Group;

  ReadAhead() = default;
  ~ReadAhead();

  /// `dataset` is a name.
  std::shared_ptr<Budget> new_budget(const std::string& dataset);
  /// Readers begin a load only once it has been queued.
  std::shared_ptr<Group> new_group(int count, std::function<RowInputs(int)> load,
                                   std::shared_ptr<Budget> budget);
  void queue(const std::shared_ptr<Group>& group, std::span<const int> indexes);
  /// Has readers do all the steps, however fast storage is, and the last one call `done`.
  void run_all(int count, std::function<void(int)> step, std::function<void()> done,
               const std::string& dataset);
  /// Waits for one load, and throws what it threw. Call at most once per index.
  RowInputs take(Group& group, int index);

 private:
  /// What is known of one dataset's storage, and the loads that wait for it.
  struct DatasetLoads;

  void run_load(Group& group, int index, std::unique_lock<std::mutex>& lock);
  static std::shared_ptr<Group> next_group(DatasetLoads& storage);
  std::shared_ptr<Group> next_group();
  void wake_reader();
  void read_until_idle();

  std::mutex mutex_;
  std::condition_variable work_;
  std::map<std::string, std::shared_ptr<DatasetLoads>> datasets_;
  int readers_ = 0;
  int idle_readers_ = 0;
  bool reader_is_waking_ = false;
  bool stopping_ = false;
  std::condition_variable reader_ended_;
};

}  // namespace stoker::stream
