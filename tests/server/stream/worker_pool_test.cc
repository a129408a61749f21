#include "server/stream/worker_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <latch>
#include <thread>

#include "server/system/threads.h"

namespace stoker::stream {
namespace {

using namespace std::chrono_literals;

class Pool : public testing::TestWithParam<bool> {
 protected:
  static constexpr int kThreads = 2;

  ~Pool() override { storage_answers_.count_down(); }

  /// Its rows block until the test ends, and say so or not.
  std::shared_ptr<WorkerPool::Queue> hung_queue() {
    const auto hang = [this, says_so = GetParam()](int /*row*/) {
      std::optional<system::Blocking> blocking;
      if (says_so) blocking.emplace();
      ++hung_rows_;
      storage_answers_.wait();
    };
    auto queue = pool_.new_queue(0);
    pool_.submit(queue, {100, hang, [] {}});
    return queue;
  }

  bool comes_true(const std::function<bool()>& condition) {
    for (int check = 0; check < 400 && !condition(); ++check) {
      std::this_thread::sleep_for(WorkerPool::kCheckInterval);
      if (!GetParam()) pool_.find_blocked();
    }
    return condition();
  }

  std::latch storage_answers_{1};
  std::atomic<int> hung_rows_ = 0;
  std::atomic<int> running_ = 0;
  std::atomic<int> most_running_ = 0;
  std::atomic<bool> is_done_ = false;
  system::Numa numa_;
  WorkerPool pool_{kThreads, numa_};
};

TEST_P(Pool, BlockedWorkersAreReplacedForOtherQueuesAlone) {
  const std::array hung{hung_queue(), hung_queue(), hung_queue()};
  ASSERT_TRUE(comes_true([&] {
    return hung_rows_ == 3 * kThreads &&
           std::ranges::all_of(hung, [&](auto& queue) { return pool_.is_held_up(*queue); });
  }));

  const auto work = [this](int /*row*/) {
    const int now = ++running_;
    for (int most = most_running_; most < now && !most_running_.compare_exchange_weak(most, now);) {
    }
    std::this_thread::sleep_for(200us);
    --running_;
  };
  const auto healthy = pool_.new_queue(0);
  pool_.submit(healthy, {200, work, [this] { is_done_ = true; }});

  EXPECT_TRUE(comes_true([&] { return is_done_.load(); }));
  EXPECT_EQ(most_running_, kThreads);
  EXPECT_EQ(hung_rows_, 3 * kThreads);
  EXPECT_FALSE(pool_.is_held_up(*healthy));
}

INSTANTIATE_TEST_SUITE_P(SayingSo, Pool, testing::Bool());

}  // namespace
}  // namespace stoker::stream
