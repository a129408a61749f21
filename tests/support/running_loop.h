#pragma once

#include <future>
#include <thread>

#include "server/system/event_loop.h"

namespace stoker {

/// An event loop on a thread of its own.
class RunningLoop {
 public:
  ~RunningLoop() { stop(); }

  /// Runs the action on the loop, after all that has been posted so far.
  template <class Action>
  auto call(const Action& action) {
    const auto task = std::make_shared<std::packaged_task<decltype(action())()>>(action);
    auto result = task->get_future();
    loop.post([task] { (*task)(); });
    return result.get();
  }

  void stop() {
    loop.stop();
    if (thread_.joinable()) thread_.join();
  }

  system::EventLoop loop;

 private:
  std::thread thread_{[this] { loop.run(); }};
};

/// False if that takes over 20 seconds.
template <class Condition>
bool eventually(const Condition& condition) {
  for (int check = 0; check < 10'000; ++check) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return false;
}

}  // namespace stoker
