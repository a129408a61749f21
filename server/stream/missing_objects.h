#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>

namespace stoker::stream {

/// Tells a few remote files that are missing from a dataset that is gone, which must not be skipped
/// sample by sample. Each of a stream's joined datasets, on each server, is judged by itself.
/// Thread-safe.
class MissingObjects {
 public:
  void note_present(int dataset, const std::string& url);
  /// Throws ServiceError if there have been too many in a row.
  void note_missing(int dataset, const std::string& url);

 private:
  using Hashes = std::set<std::size_t>;

  std::mutex mutex_;
  /// Both guarded by mutex_. The missing files since the last one that was present, and those from
  /// before that. The latter do not count again: once the rest is cached, only they are asked for.
  std::map<std::pair<int, std::string>, Hashes> runs_;
  Hashes known_;
};

}  // namespace stoker::stream
