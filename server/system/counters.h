#pragma once

#include <atomic>
#include <cstdint>

namespace stoker::system {

/// What a daemon counts apart from its streams. Those that are not atomic belong to the event loop.
struct Counters {
  std::atomic<std::int64_t> samples_decoded = 0;
  std::atomic<std::int64_t> folders_listed = 0;

  std::int64_t peer_requests = 0;
  std::int64_t files_borrowed = 0;
  std::int64_t indexes_borrowed = 0;
  std::int64_t bytes_borrowed = 0;
  std::int64_t bytes_lent = 0;
  std::atomic<std::int64_t> late_loans = 0;
};

}  // namespace stoker::system
