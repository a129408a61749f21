#include "client/src/connection/host_program.h"

#include <algorithm>
#include <thread>

#include "common/environment.h"
#include "common/fail.h"

namespace stoker {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

Hooks& hooks() {
  static Hooks hooks{
      .block = [](const std::function<void()>& call) { call(); },
      .warn = [](const std::string& message) { fmt::print(stderr, "stoker: {}\n", message); }};
  return hooks;
}

bool wait_for(Seconds limit, const Attempt& attempt) {
  constexpr auto kSlice = 50ms;
  bool over = attempt(0ms);
  for (Seconds waited{0}; !over && waited < limit;) {
    const auto began = Clock::now();
    hooks().block([&] { over = attempt(kSlice); });
    waited += std::min<Seconds>(Clock::now() - began, 1s);
  }
  return over;
}

bool poll_for(Seconds limit, const std::function<bool()>& condition) {
  std::chrono::microseconds pause = 50us;
  return wait_for(limit, [&](std::chrono::milliseconds slice) {
    if (slice > 0ms) {
      std::this_thread::sleep_for(pause);
      pause = std::min<std::chrono::microseconds>(pause + pause / 4, slice);
    }
    return condition();
  });
}

Timeouts Timeouts::from(std::optional<Seconds> timeout) {
  if (!timeout) {
    if (const auto seconds = env_integer("STOKER_TIMEOUT")) timeout = Seconds(*seconds);
  }
  if (!timeout) return {};
  if (!(timeout->count() > 0)) {
    fail<ConfigError>("the timeout is {} s, but must be positive", timeout->count());
  }
  return {*timeout, *timeout, *timeout};
}

}  // namespace stoker
