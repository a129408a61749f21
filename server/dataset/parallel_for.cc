#include "server/dataset/parallel_for.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <vector>

namespace stoker::dataset {

void parallel_for(std::size_t count, std::size_t threads,
                  const std::function<void(std::size_t)>& action) {
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::map<std::size_t, std::exception_ptr> errors;
  const auto work = [&] {
    for (std::size_t i = next++; i < count; i = next++) {
      try {
        action(i);
      } catch (...) {
        next = count;
        const std::lock_guard lock(mutex);
        errors[i] = std::current_exception();
      }
    }
  };
  std::vector<std::future<void>> helpers;
  for (std::size_t i = 1; i < std::min(count, threads); ++i) helpers.push_back(std::async(work));
  work();
  for (auto& helper : helpers) helper.get();
  if (!errors.empty()) std::rethrow_exception(errors.begin()->second);
}

}  // namespace stoker::dataset
