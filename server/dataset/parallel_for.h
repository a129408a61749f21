#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <vector>

namespace stoker::dataset {

/// A network file system answers several questions in the time of one.
inline void parallel_for(std::size_t count, const std::function<void(std::size_t)>& action) {
  constexpr std::size_t kThreads = 8;
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < count; i = next++) action(i);
  };
  std::vector<std::future<void>> helpers;
  for (std::size_t i = 1; i < std::min(count, kThreads); ++i) helpers.push_back(std::async(work));
  work();
  for (auto& helper : helpers) helper.get();
}

}  // namespace stoker::dataset
