#pragma once

#include <atomic>
#include <cstdint>

namespace stoker::dataset {

/// How far the opening of a dataset has come, for any thread to add to and to read.
struct Progress {
  std::atomic<std::int64_t> samples = 0;
  /// In any one unit, such as bytes or folders. The total stays 0 if the end is not in sight.
  std::atomic<std::int64_t> done = 0;
  std::atomic<std::int64_t> total = 0;
  /// It waits for HTTP servers or object stores.
  std::atomic<bool> is_remote = false;
};

}  // namespace stoker::dataset
