#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <vector>

#include "common/descriptor.h"

namespace stoker::system {

/// Boost.Asio behind a light header. Sessions and streams live on this one thread and need no
/// locks. Only post() and stop() may be called from others. Callbacks must not throw.
class EventLoop {
 public:
  using Callback = std::function<void()>;

  /// Owns a descriptor and waits on it. A wait is for one event. Destroying the watch cancels it,
  /// without a callback.
  class Watch {
   public:
    Watch(EventLoop& loop, Descriptor descriptor);
    ~Watch();

    int fd() const;
    void when_readable(Callback callback);
    void when_writable(Callback callback);

   private:
    struct State;
    std::shared_ptr<State> state_;
  };

  EventLoop();
  ~EventLoop();

  void run();
  void stop();
  void post(Callback callback);
  void after(std::chrono::milliseconds delay, Callback callback);
  /// Each time that one arrives.
  void on_signal(const std::vector<int>& signals, Callback callback);
  /// Runs slow or blocking work on a thread of its own, then `then` on the loop, with what the
  /// work threw.
  void offload(Callback work, std::function<void(std::exception_ptr)> then);

 private:
  struct State;
  struct Offloaded;

  void start_offloaded(const std::shared_ptr<Offloaded>& task, int attempts);

  std::shared_ptr<State> state_;
};

}  // namespace stoker::system
