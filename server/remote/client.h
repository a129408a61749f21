#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "server/remote/transfer.h"

namespace stoker::remote {

/// Where a URL's redirects have led. Going straight there spares a round trip, and the limit that
/// the first server may have on requests.
struct Shortcut {
  std::string url;
  /// Its server gives URLs that serve only once.
  bool is_useless = false;
};

/// Makes a request, follows its redirects, and retries it after transient faults. Thread-safe.
class Client {
 public:
  /// Reads STOKER_RETRY_SECONDS. Throws ConfigError.
  Client();

  struct Call {
    /// For messages, which never have a redirect's target.
    const std::string& location;
    /// For each attempt, since credentials may have been renewed.
    std::function<Request()> request;
    /// If set, it says what is wrong with an answer that should be tried again, or gives nothing.
    std::function<std::string(const Response&)> find_fault;
    /// If set, it is tried first, and kept up to date.
    Shortcut* shortcut = nullptr;
  };

  /// Throws ServiceError once the time for retries is up, and AccessError for a lasting fault.
  Response fetch(const Call& call);

 private:
  using Clock = std::chrono::steady_clock;

  struct Server {
    bool has_answered = false;
    /// None if the last attempt got a final answer.
    std::optional<Clock::time_point> failing_since;
  };

  /// Also notes the attempt's outcome for its server. `began` is when the first attempt did.
  bool may_retry(const std::string& location, const Response& response, bool has_failed,
                 Clock::time_point began);

  const Seconds retry_limit_;
  std::mutex mutex_;
  /// By origin. Guarded by mutex_.
  std::map<std::string, Server> servers_;
};

}  // namespace stoker::remote
