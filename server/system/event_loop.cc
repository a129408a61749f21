#include "server/system/event_loop.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <thread>

#include "server/system/threads.h"
#include "stoker/error.h"

namespace stoker::system {

namespace asio = boost::asio;
using boost::system::error_code;

namespace {

void await_signals(const std::shared_ptr<asio::signal_set>& set, EventLoop::Callback callback) {
  set->async_wait([set, callback = std::move(callback)](const error_code&, int) {
    callback();
    await_signals(set, callback);
  });
}

}  // namespace

struct EventLoop::Offloaded {
  Callback work;
  std::function<void(std::exception_ptr)> then;
};

struct EventLoop::State {
  asio::io_context context;
};

struct EventLoop::Watch::State : std::enable_shared_from_this<State> {
  State(asio::io_context& context, int fd) : descriptor(context, fd) {}

  void wait(asio::posix::descriptor_base::wait_type event, Callback callback) {
    descriptor.async_wait(
        event, [alive = weak_from_this(), callback = std::move(callback)](const error_code& error) {
          if (!error && !alive.expired()) callback();
        });
  }

  asio::posix::stream_descriptor descriptor;
};

EventLoop::Watch::Watch(EventLoop& loop, Descriptor descriptor)
    : state_(std::make_shared<State>(loop.state_->context, descriptor.get())) {
  descriptor.release();
}

EventLoop::Watch::~Watch() = default;

int EventLoop::Watch::fd() const { return state_->descriptor.native_handle(); }

void EventLoop::Watch::when_readable(Callback callback) {
  state_->wait(asio::posix::descriptor_base::wait_read, std::move(callback));
}

void EventLoop::Watch::when_writable(Callback callback) {
  state_->wait(asio::posix::descriptor_base::wait_write, std::move(callback));
}

EventLoop::EventLoop() : state_(std::make_shared<State>()) {}

EventLoop::~EventLoop() = default;

void EventLoop::run() {
  const auto keep_running = asio::make_work_guard(state_->context);
  state_->context.run();
}

void EventLoop::stop() { state_->context.stop(); }

void EventLoop::post(Callback callback) { asio::post(state_->context, std::move(callback)); }

void EventLoop::after(std::chrono::milliseconds delay, Callback callback) {
  const auto timer = std::make_shared<asio::steady_timer>(state_->context, delay);
  timer->async_wait([timer, callback = std::move(callback)](const error_code&) { callback(); });
}

void EventLoop::on_signal(const std::vector<int>& signals, Callback callback) {
  const auto set = std::make_shared<asio::signal_set>(state_->context);
  for (const int signal : signals) set->add(signal);
  await_signals(set, std::move(callback));
}

void EventLoop::offload(Callback work, std::function<void(std::exception_ptr)> then) {
  constexpr int kAttempts = 100;
  start_offloaded(std::make_shared<Offloaded>(Offloaded{std::move(work), std::move(then)}),
                  kAttempts);
}

void EventLoop::start_offloaded(const std::shared_ptr<Offloaded>& task, int attempts) {
  const auto run = [state = state_, task] {
    std::exception_ptr error;
    try {
      std::exchange(task->work, nullptr)();
    } catch (...) {
      error = std::current_exception();
    }
    asio::post(state->context, [then = std::exchange(task->then, nullptr),
                                error = std::move(error)] { then(error); });
  };
  try {
    // Detached, so that work stuck on a dead file system cannot keep the daemon from ending.
    start_thread("stoker-offload", run).detach();
  } catch (const ServiceError&) {
    if (attempts == 1) return post([task, error = std::current_exception()] { task->then(error); });
    // At a limit of threads, others will end soon.
    after(std::chrono::milliseconds(50), [=, this] { start_offloaded(task, attempts - 1); });
  }
}

}  // namespace stoker::system
