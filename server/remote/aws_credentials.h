#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <mutex>
#include <optional>
#include <string>

namespace stoker::remote {

struct AwsCredentials {
  /// Empty if there are none, and requests go unsigned.
  std::string key_id;
  std::string secret_key;
  std::string session_token;
  std::optional<std::chrono::system_clock::time_point> expiry;
  /// Where they come from, for messages.
  std::string source;
};

/// Finds credentials where AWS's own tools do, and renews temporary ones. Thread-safe. Calls throw
/// ConfigError, whose message has no secret.
class AwsCredentialChain {
 public:
  enum class Doubt : std::uint8_t {
    kNone,
    /// A request was refused, which may have other causes.
    kRefused,
    /// The server has said so.
    kExpired,
  };

  AwsCredentials get(Doubt doubt = Doubt::kNone);

 private:
  AwsCredentials find();

  std::mutex mutex_;
  /// All guarded by mutex_.
  std::optional<AwsCredentials> credentials_;
  std::chrono::steady_clock::time_point last_search_;
  /// Of the last search, if that has failed.
  std::exception_ptr error_;
  /// Off EC2, asking for an instance's role takes seconds.
  std::chrono::steady_clock::time_point next_instance_search_;
};

}  // namespace stoker::remote
