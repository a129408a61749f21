#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "proto/pipeline.pb.h"
#include "server/dataset/dataset.h"
#include "server/dataset/file.h"

namespace stoker {

/// The daemon that keeps a sample's file and index for all. A listing sorted by class is spread
/// evenly this way.
inline int owner_of(std::int64_t sample, int daemons) { return static_cast<int>(sample % daemons); }

/// A dataset with the verdicts on its files, shared by all its streams. What the cache holds of the
/// dataset lasts as long as this does. Thread-safe.
class SampleStore {
 public:
  explicit SampleStore(std::shared_ptr<const Dataset> dataset)
      : dataset_(std::move(dataset)),
        whole_(dataset_->schema().has_files() ? dataset_->size() : 0) {}

  const Dataset& dataset() const { return *dataset_; }

  bool is_known_whole(std::int64_t sample, Stamp version) const {
    return version != kNoStamp && whole_[sample] == version;
  }
  /// Damage is not noted, but simply found again.
  void note_whole(std::int64_t sample, Stamp version) { whole_[sample] = version; }

  /// Waits for any other thread's turn with this file, so that it is read only once.
  [[nodiscard]] std::shared_ptr<void> take_turn(std::int64_t sample) {
    std::unique_lock lock(mutex_);
    turn_ended_.wait(lock, [&] { return being_read_.insert(sample).second; });
    return {nullptr, [this, sample](void*) {
              const std::lock_guard ending(mutex_);
              being_read_.erase(sample);
              turn_ended_.notify_all();
            }};
  }

  /// This node reads other files than the leader does, as from a local disk.
  std::atomic<bool> is_own_copy = false;
  /// From a trainer's snapshot, which the other daemons' trainers may not have brought yet.
  std::atomic<bool> is_restored = false;
  /// For the event loop. Null if the dataset has none.
  std::shared_ptr<const proto::Snapshot> snapshot;

 private:
  std::shared_ptr<const Dataset> dataset_;
  std::vector<std::atomic<Stamp>> whole_;
  std::mutex mutex_;
  std::condition_variable turn_ended_;
  std::set<std::int64_t> being_read_;
};

}  // namespace stoker
