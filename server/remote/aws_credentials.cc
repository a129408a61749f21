#include "server/remote/aws_credentials.h"

#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <fstream>

#include "common/environment.h"
#include "common/fail.h"
#include "common/json.h"
#include "server/remote/aws_settings.h"
#include "server/remote/transfer.h"

namespace stoker::remote {
namespace {

constexpr std::chrono::minutes kRenewalLead{5};
constexpr std::chrono::seconds kRenewalInterval{20};

/// Processes, containers and EC2 all give them in nearly one form.
AwsCredentials credentials_in(const std::string& json, const std::string& source) {
  google::protobuf::Struct object;
  from_json(json, object);
  const auto field = [&](const char* name) {
    return (*object.mutable_fields())[name].string_value();
  };
  AwsCredentials found{field("AccessKeyId"), field("SecretAccessKey"),
                       field("SessionToken") + field("Token"), std::nullopt, source};
  if (found.key_id.empty() || found.secret_key.empty())
    fail<ConfigError>("{} gives no AccessKeyId and SecretAccessKey in JSON", source);
  if (google::protobuf::Timestamp expiry;
      google::protobuf::util::TimeUtil::FromString(field("Expiration"), &expiry)) {
    // The clock cannot count to the year 9999, which stands for never.
    found.expiry = std::chrono::system_clock::from_time_t(
        std::clamp<std::int64_t>(expiry.seconds(), 0, std::int64_t{1} << 33));
  }
  return found;
}

AwsCredentials ask_process(const std::string& command, const std::string& source) {
  // Its errors may quote secrets, and the daemon's input is not its to read.
  const std::string line = fmt::format("timeout -s KILL 60 sh -c '{}' </dev/null 2>/dev/null",
                                       boost::replace_all_copy(command, "'", R"('\'')"));
  FILE* const pipe = popen(line.c_str(), "re");  // NOLINT(cert-env33-c): the user's own command.
  if (pipe == nullptr) fail<ConfigError>("cannot run {}: {}", source, errno_text());
  std::string output(std::size_t{1} << 16, '\0');
  output.resize(std::fread(output.data(), 1, output.size(), pipe));
  if (pclose(pipe) != 0 && output.empty())
    fail<ConfigError>("{} fails; run it by hand on this node to see why", source);
  return credentials_in(output, source);
}

std::optional<AwsCredentials> from_variables() {
  const auto text = [](const char* name) { return boost::trim_copy(env_text(name).value_or("")); };
  if (text("AWS_ACCESS_KEY_ID").empty()) return std::nullopt;
  return AwsCredentials{text("AWS_ACCESS_KEY_ID"), text("AWS_SECRET_ACCESS_KEY"),
                        text("AWS_SESSION_TOKEN"), std::nullopt, "AWS_ACCESS_KEY_ID"};
}

std::optional<AwsCredentials> from_profile() {
  const AwsProfile profile;
  const std::string source = fmt::format("the AWS profile '{}'", profile.name());
  const auto has = [&](const char* key) { return !profile[key].empty(); };
  // These take protocols and caches of their own, which the AWS command has.
  if (has("role_arn") || has("sso_account_id") || has("login_session") ||
      env_text("AWS_WEB_IDENTITY_TOKEN_FILE")) {
    return ask_process("aws configure export-credentials --format process",
                       "`aws configure export-credentials`, which a role or single sign-on needs,");
  }
  if (has("aws_access_key_id") || has("aws_secret_access_key")) {
    return AwsCredentials{profile["aws_access_key_id"], profile["aws_secret_access_key"],
                          profile["aws_session_token"], std::nullopt, source};
  }
  if (!has("credential_process")) return std::nullopt;
  return ask_process(profile["credential_process"], "the credential_process of " + source);
}

std::optional<AwsCredentials> from_container() {
  Request request{.is_nearby = true};
  if (const auto path = env_text("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")) {
    request.url = "http://169.254.170.2" + *path;
  } else {
    request.url = env_text("AWS_CONTAINER_CREDENTIALS_FULL_URI").value_or("");
  }
  if (request.url.empty()) return std::nullopt;
  std::string token = env_text("AWS_CONTAINER_AUTHORIZATION_TOKEN").value_or("");
  if (const auto path = env_text("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")) {
    std::ifstream file(*path);
    std::getline(file, token);
  }
  if (!token.empty()) request.authorization.headers = {"Authorization: " + boost::trim_copy(token)};
  return credentials_in(transfer(request).body, "the container's credential service");
}

std::optional<AwsCredentials> from_instance() {
  if (boost::iequals(env_text("AWS_EC2_METADATA_DISABLED").value_or(""), "true"))
    return std::nullopt;
  std::string service =
      env_text("AWS_EC2_METADATA_SERVICE_ENDPOINT").value_or("http://169.254.169.254");
  if (service.ends_with('/')) service.pop_back();
  const Response token =
      transfer({.url = service + "/latest/api/token",
                .headers = {"X-aws-ec2-metadata-token-ttl-seconds: 60", "Content-Length: 0"},
                .is_nearby = true,
                .is_put = true});
  // From within a container, that answer may be one hop too far, and version 1 still work.
  Request request{.url = service + "/latest/meta-data/iam/security-credentials/",
                  .is_nearby = true};
  if (token.is_success())
    request.headers = {"X-aws-ec2-metadata-token: " + boost::trim_copy(token.body)};
  const Response role = transfer(request);
  if (!role.is_success()) return std::nullopt;
  request.url += boost::trim_copy(role.body);
  return credentials_in(transfer(request).body, "the EC2 instance's role");
}

}  // namespace

AwsCredentials AwsCredentialChain::get(Doubt doubt) {
  const auto asked = std::chrono::steady_clock::now();
  const std::lock_guard lock(mutex_);
  if (error_ && asked < last_search_) std::rethrow_exception(error_);
  if (credentials_) {
    const auto now = std::chrono::system_clock::now();
    const auto left = credentials_->expiry.value_or(now + 2 * kRenewalLead) - now;
    // Negative if another thread has searched while this one waited, as all the readers may.
    const auto age = asked - last_search_;
    const bool is_doubtful = doubt == Doubt::kRefused || left < std::chrono::seconds(1);
    const bool is_due = (doubt == Doubt::kExpired && age.count() > 0) ||
                        (is_doubtful && (!credentials_->expiry || age > std::chrono::seconds(1))) ||
                        (left < kRenewalLead && age > kRenewalInterval);
    if (!is_due) return *credentials_;
  }
  error_ = nullptr;
  try {
    AwsCredentials found = find();
    // A service that has missed one beat must not make the requests anonymous.
    if (!credentials_ || !found.key_id.empty()) credentials_ = std::move(found);
  } catch (const ConfigError&) {
    const auto now = std::chrono::system_clock::now();
    if (!credentials_ || credentials_->expiry.value_or(now) < now)
      error_ = std::current_exception();
  }
  last_search_ = std::chrono::steady_clock::now();
  if (error_ || !credentials_) std::rethrow_exception(error_);
  return *credentials_;
}

AwsCredentials AwsCredentialChain::find() {
  std::optional<AwsCredentials> found = from_variables();
  if (!found) found = from_profile();
  if (!found) found = from_container();
  if (const auto now = std::chrono::steady_clock::now(); !found && now >= next_instance_search_) {
    found = from_instance();
    if (!found) next_instance_search_ = now + kRenewalInterval;
  }
  if (!found) return {};
  const std::string all = found->key_id + found->secret_key + found->session_token;
  if (found->key_id.empty() || found->secret_key.empty() ||
      std::ranges::any_of(all, [](char c) { return c <= ' ' || c > '~'; })) {
    fail<ConfigError>(
        "the keys from {} lack the id or the secret, or have spaces or odd characters in them",
        found->source);
  }
  return *found;
}

}  // namespace stoker::remote
