#include "common/location.h"

#include <algorithm>
#include <array>

#include "common/cells.h"
#include "common/fail.h"

namespace stoker {
namespace {

bool is_secret_parameter(std::string_view parameter) {
  constexpr std::array<std::string_view, 9> kEndings{
      "signature", "token", "credential", "password", "secret", "apikey", "api_key", "hmac", "jwt"};
  std::string name(parameter.substr(0, parameter.find('=')));
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return name == "sig" || name == "key" ||
         std::ranges::any_of(kEndings, [&](auto ending) { return name.ends_with(ending); });
}

}  // namespace

std::string location_below(const std::string& root, std::string_view path) {
  if (is_location(path)) return std::string(path);
  if (!is_url(root)) return std::string(root).append("/").append(path);
  // No server follows ".", ".." and "//" as a file system does.
  const std::size_t origin_bytes = origin_of(root).size();
  std::string url(without_query(root));
  for (std::size_t at = 0, end = 0; at <= path.size(); at = end + 1) {
    end = std::min(path.find('/', at), path.size());
    const std::string_view name = path.substr(at, end - at);
    if (name == "..") {
      url.resize(std::max(url.rfind('/'), origin_bytes));
    } else if (name != "." && !name.empty()) {
      url.append("/").append(is_s3_url(root) ? std::string(name) : percent_encoded(name));
    }
  }
  return url;
}

std::string parent_of(const std::string& location) {
  const std::string_view path = without_query(location);
  const std::size_t least_bytes = is_url(path) ? origin_of(path).size() : 1;
  return std::string(path.substr(0, std::max(path.rfind('/'), least_bytes)));
}

std::string_view origin_of(std::string_view url) {
  return url.substr(0, url.find_first_of(is_s3_url(url) ? "/" : "/?#", url.find("://") + 3));
}

std::string_view without_query(std::string_view location) {
  return is_http_url(location) ? location.substr(0, location.find_first_of("?#")) : location;
}

void check_url(std::string_view url) {
  constexpr const char* kRemedy =
      "which would show in messages and saved files; use s3:// with AWS's variables, or "
      "STOKER_HTTP_TOKEN";
  const std::string_view origin = origin_of(url);
  // A password may have a slash in it, and then looks like a port.
  const std::size_t colon =
      origin.find(':', std::max(origin.find("://"), origin.rfind(']') + 1) + 1);
  const bool has_odd_port =
      colon != origin.npos && origin.find_first_not_of("0123456789", colon + 1) != origin.npos;
  if (origin.find('@') != origin.npos || (has_odd_port && url.find('@') != url.npos)) {
    fail<ConfigError>("a URL has a user's name or password in it, {}", kRemedy);
  }
  const std::string_view plain = without_query(url);
  const auto check_parameter = [&](std::string_view parameter) {
    if (!is_secret_parameter(parameter)) return;
    fail<ConfigError>("the URL {} has a signature or token in its query, {}", plain, kRemedy);
  };
  if (plain != url) for_each_item(url.substr(plain.size() + 1), check_parameter, '&');
  if (origin.ends_with("://")) fail<ConfigError>("the URL {} names no host or bucket", plain);
  if (url.find('\0') != url.npos) fail<ConfigError>("the URL {} has a zero byte", origin);
}

std::string percent_encoded(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char c : text) {
    const bool is_plain = (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') ||
                          (c >= 'A' && c <= 'Z') || std::string_view("-._~").find(c) != text.npos;
    if (is_plain || kept.find(c) != kept.npos) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

}  // namespace stoker
