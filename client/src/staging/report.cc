#include "client/src/staging/report.h"

#include <algorithm>

#include "client/src/connection/host_program.h"

namespace stoker {

void Report::add_copy(std::size_t size_bytes, double seconds) {
  const std::lock_guard lock(mutex_);
  copied_bytes_ += static_cast<double>(size_bytes);
  stats_.copy_seconds += seconds;
  if (stats_.copy_seconds > 0) stats_.copy_bytes_per_second = copied_bytes_ / stats_.copy_seconds;
}

Stats Report::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void Report::warn_later(const std::string& warning) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(warnings_, warning) == 0) warnings_.push_back(warning);
}

void Report::give_warnings() {
  std::unique_lock lock(mutex_);
  while (warnings_given_ < warnings_.size()) {
    const std::string warning = warnings_[warnings_given_++];
    lock.unlock();
    hooks().warn(warning);
    lock.lock();
  }
}

}  // namespace stoker
