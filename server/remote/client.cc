#include "server/remote/client.h"

#include <algorithm>
#include <random>
#include <thread>

#include "common/environment.h"
#include "common/fail.h"
#include "common/location.h"
#include "server/remote/traffic.h"
#include "server/storage/storage.h"

namespace stoker::remote {
namespace {

using namespace std::chrono_literals;

/// Well within a trainer's wait for a batch, so that it hears the cause.
constexpr int kDefaultRetrySeconds = 120;
/// For a server that has never answered, whose name is most likely misspelt.
constexpr Seconds kFirstContactRetryLimit = 3s;
constexpr int kMaxRedirects = 10;
constexpr Seconds kFirstPause = 50ms;
constexpr Seconds kLongestPause = 8s;

/// Credentials are not sent to another origin.
void redirect_to(Request& request, const std::string& target) {
  if (origin_of(target) != origin_of(request.url)) request.authorization = {};
  request.url = target;
}

/// Leaves `request` as the last one that was made.
Response follow_redirects(const std::string& location, Request& request) {
  for (int redirects = 0;; ++redirects) {
    Response response = transfer(request);
    note_response(response);
    if (response.fault != Response::Fault::kNone || response.redirect.empty()) return response;
    const bool is_safe = request.url.starts_with("https://")
                             ? response.redirect.starts_with("https://")
                             : is_http_url(response.redirect);
    if (!is_safe || redirects == kMaxRedirects) {
      fail<storage::AccessError>(
          "cannot read {}: its server redirects {}; give the final URL", location,
          is_safe ? "in a circle" : "to a protocol that is unknown or less secure");
    }
    redirect_to(request, response.redirect);
  }
}

Response attempt_call(const Client::Call& call) {
  const Request original = call.request();
  Shortcut* const shortcut = call.shortcut;
  const auto ask_at = [&](const std::string& url) {
    Request request = original;
    redirect_to(request, url);
    return follow_redirects(call.location, request);
  };
  const auto is_refused = [](const Response& response) {
    return response.status / 100 == 4 && response.status != 429;
  };
  bool was_new_url_refused = false;
  if (shortcut != nullptr && !shortcut->url.empty()) {
    if (Response response = ask_at(shortcut->url); !is_refused(response)) {
      // The first server may lead to another mirror next time.
      if (response.fault != Response::Fault::kNone || response.status >= 500) shortcut->url.clear();
      return response;
    }
    // Its signature may have expired, or be for the one range that it was asked for with.
    Request whole = original;
    whole.range = {};
    whole.max_bytes = 0;
    if (Response response = follow_redirects(call.location, whole); !response.is_success())
      return response;
    shortcut->url = whole.url;
    if (Response response = ask_at(whole.url); !is_refused(response)) return response;
    was_new_url_refused = true;
  }
  Request request = original;
  Response response = follow_redirects(call.location, request);
  if (shortcut != nullptr && response.is_success()) {
    shortcut->is_useless = shortcut->is_useless || was_new_url_refused;
    shortcut->url = shortcut->is_useless || request.url == original.url ? "" : request.url;
  }
  return response;
}

/// Why the request should be made again. Empty if the answer is final.
std::string transient_fault(const Response& response) {
  if (response.fault != Response::Fault::kNone) return response.cause;
  const int status = response.status;
  const bool is_s3_timeout =
      status == 400 && response.body.find(">RequestTimeout<") != std::string::npos;
  const bool is_transient =
      is_s3_timeout || status == 408 || status == 429 || (status >= 500 && status != 501);
  return is_transient ? fmt::format("the server answers {}", status) : "";
}

/// Random, so that all the readers of all nodes do not come back at once.
Seconds pause_after(int attempt, const Response& response) {
  thread_local std::minstd_rand random(std::random_device{}());
  const Seconds longest = std::min(kFirstPause * (1 << std::min(attempt, 10)), kLongestPause);
  const Seconds asked(std::clamp(std::atoi(response.header("retry-after").c_str()), 0, 60));
  return asked + longest * std::uniform_real_distribution(0.5, 1.0)(random);
}

}  // namespace

Client::Client()
    : retry_limit_(env_integer("STOKER_RETRY_SECONDS").value_or(kDefaultRetrySeconds)) {}

bool Client::may_retry(const std::string& location, const Response& response, bool has_failed,
                       Clock::time_point began) {
  const auto now = Clock::now();
  const std::lock_guard lock(mutex_);
  Server& server = servers_[std::string(origin_of(location))];
  server.has_answered = server.has_answered || response.status != 0;
  if (!has_failed) {
    server.failing_since.reset();
    return true;
  }
  if (!server.failing_since) server.failing_since = now;
  const Seconds limit =
      server.has_answered ? retry_limit_ : std::min(retry_limit_, kFirstContactRetryLimit);
  // The rows of a batch must not wait out one outage one after the other.
  const bool is_known_outage = now - *server.failing_since > limit && now - began > limit / 100;
  return now - began < limit && !is_known_outage;
}

Response Client::fetch(const Call& call) {
  const auto began = Clock::now();
  for (int attempt = 0;; ++attempt) {
    const auto attempt_began = Clock::now();
    Response response = attempt_call(call);
    if (response.fault == Response::Fault::kLasting)
      fail<storage::AccessError>("cannot read {}: {}", call.location, response.cause);
    std::string fault = transient_fault(response);
    if (fault.empty() && call.find_fault) fault = call.find_fault(response);
    const bool retries = may_retry(call.location, response, !fault.empty(), began);
    if (fault.empty()) return response;
    if (!retries) {
      fail<ServiceError>(
          "cannot read {}: {}, at attempt {}; check the address and the server, or have stokerd "
          "wait longer with STOKER_RETRY_SECONDS",
          call.location, fault, attempt + 1);
    }
    const Seconds pause = std::min(pause_after(attempt, response), retry_limit_);
    note_retry(Clock::now() - attempt_began + pause, fault);
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace stoker::remote
