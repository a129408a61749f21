#include "server/remote/aws_signature.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <array>

#include "common/location.h"
#include "server/image/image.h"

namespace stoker::remote {
namespace {

using Digest = std::array<std::uint8_t, SHA256_DIGEST_LENGTH>;

std::string in_hex(const Digest& digest) { return fmt::format("{:02x}", fmt::join(digest, "")); }

std::string sha256_of(std::string_view text) {
  Digest digest{};
  SHA256(bytes_of(text).data(), text.size(), digest.data());
  return in_hex(digest);
}

Digest hmac_of(Bytes key, std::string_view text) {
  Digest digest{};
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), bytes_of(text).data(), text.size(),
       digest.data(), nullptr);
  return digest;
}

}  // namespace

std::vector<std::string> signing_headers(const std::string& url, const AwsKeys& keys,
                                         std::time_t now) {
  static const std::string kEmptyBody = sha256_of("");
  std::tm parts{};
  const std::string time = fmt::format("{:%Y%m%dT%H%M%SZ}", *gmtime_r(&now, &parts));
  const std::string day = time.substr(0, time.find('T'));
  const std::string_view origin = origin_of(url);
  const std::string_view plain = without_query(url);
  std::string_view host = origin.substr(origin.find("://") + 3);
  // Proxies drop the usual port.
  if (host.ends_with(url.starts_with("https") ? ":443" : ":80"))
    host = host.substr(0, host.rfind(':'));

  std::vector<std::string> headers{fmt::format("host:{}", host),
                                   "x-amz-content-sha256:" + kEmptyBody, "x-amz-date:" + time};
  std::string names = "host;x-amz-content-sha256;x-amz-date";
  if (!keys.session_token.empty()) {
    headers.push_back("x-amz-security-token:" + keys.session_token);
    names += ";x-amz-security-token";
  }
  const std::string request = fmt::format("GET\n{}\n{}\n{}\n\n{}\n{}", plain.substr(origin.size()),
                                          url.substr(std::min(plain.size() + 1, url.size())),
                                          fmt::join(headers, "\n"), names, kEmptyBody);
  const std::string scope = fmt::format("{}/{}/s3/aws4_request", day, keys.region);
  Digest key = hmac_of(bytes_of("AWS4" + keys.secret_key), day);
  for (const char* part : {keys.region.c_str(), "s3", "aws4_request"}) key = hmac_of(key, part);
  const Digest signature =
      hmac_of(key, fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", time, scope, sha256_of(request)));
  for (std::string& header : headers) header.insert(header.find(':') + 1, " ");
  headers.push_back(fmt::format(
      "Authorization: AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
      keys.key_id, scope, names, in_hex(signature)));
  return headers;
}

}  // namespace stoker::remote
