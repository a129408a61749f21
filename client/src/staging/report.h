#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "client/src/connection/forks.h"
#include "stoker/stats.h"

namespace stoker {

/// A loader's statistics and pending warnings. Thread-safe.
class Report {
 public:
  template <class Change>
  void update(const Change& change) {
    const std::lock_guard lock(mutex_);
    change(stats_);
  }
  void add_copy(std::size_t size_bytes, double seconds);
  Stats stats() const;

  /// Each warning is given once, on the trainer's thread.
  void warn_later(const std::string& warning);
  void give_warnings();

 private:
  /// The stream's thread takes it at any time, and a forked child goes on using this object.
  std::mutex& mutex_ = fork_safe_mutex();
  Stats stats_;
  double copied_bytes_ = 0;
  std::vector<std::string> warnings_;
  std::size_t warnings_given_ = 0;
};

}  // namespace stoker
