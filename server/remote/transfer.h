#pragma once
// One GET through libcurl. Any number of threads may wait for theirs, while a few threads move the
// bytes of all, so that connections, resolved names and parsed certificates are shared.

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace stoker::remote {

using Seconds = std::chrono::duration<double>;

struct AwsKeys {
  std::string region;
  /// Without one, the request is not signed.
  std::string key_id;
  std::string secret_key;
  std::string session_token;

  bool operator==(const AwsKeys&) const = default;
};

/// What only the host that it is meant for may see.
struct Authorization {
  std::vector<std::string> headers;
  AwsKeys aws;
};

struct Request {
  std::string url;
  std::vector<std::string> headers;
  Authorization authorization;
  /// Default: the one that the variables name, or the system's.
  std::string certificates;

  /// If it is not empty, only these bytes are asked for, and they go there.
  std::span<std::uint8_t> range;
  std::int64_t offset_bytes = 0;
  /// Of a body that is not a range.
  std::size_t max_bytes = std::size_t{64} << 20;

  /// For a service on this machine or its link, which has no proxy and answers at once.
  bool is_nearby = false;
  bool is_put = false;
};

struct Response {
  enum class Fault : std::uint8_t { kNone, kTransient, kLasting };

  /// A failure below HTTP, such as a reset or an unknown certificate.
  Fault fault = Fault::kNone;
  std::string cause;

  int status = 0;
  /// By their names in lower case.
  std::map<std::string, std::string, std::less<>> headers;
  /// Absolute. It may have a secret in its query.
  std::string redirect;
  /// Empty for a success with a range. Of an answer that is no success, only the start.
  std::string body;
  /// How much of the range has been filled.
  std::size_t range_bytes = 0;
  /// There was more than fitted.
  bool is_cut = false;

  Seconds until_first_byte{};
  Seconds after_first_byte{};
  /// No other was under way when it began.
  bool was_first = false;

  bool is_success() const { return fault == Fault::kNone && status / 100 == 2; }
  /// Empty if there is none.
  std::string header(std::string_view name) const;
  std::optional<std::int64_t> length_bytes() const;
};

/// Blocks. It neither retries nor follows redirects. Throws only for lack of memory or threads.
Response transfer(const Request& request);

}  // namespace stoker::remote
