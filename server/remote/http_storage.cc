#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "common/cells.h"
#include "common/environment.h"
#include "common/fail.h"
#include "common/location.h"
#include "common/text.h"
#include "server/remote/object_storage.h"

namespace stoker::remote {
namespace {

class HttpStorage final : public ObjectStorage {
 public:
  storage::Folder list(const std::string& /*url*/) const override {
    throw SampleError("HTTP has no listings; name the files in an ImageList, or use s3://");
  }

 private:
  Request request_for(const std::string& url) const override {
    // People paste URLs with spaces and accents, and others that are encoded already.
    Request request{percent_encoded(url, "%:/?#[]@!$&'()*+,;=")};
    if (!has_token_for(url)) return request;
    if (std::ranges::any_of(token_, [](unsigned char c) { return c < ' '; })) {
      fail<storage::AccessError>("cannot read {}: STOKER_HTTP_TOKEN has several lines", url);
    }
    request.authorization.headers.push_back("Authorization: Bearer " + token_);
    return request;
  }

  std::string explain(const std::string& url, const Response& refusal) const override {
    const int status = refusal.status;
    if (status == 404 || status == 410) {
      const bool has_wildcard = url.find('*') != std::string::npos;
      return fmt::format("the server answers {}, not found; {}", status,
                         has_wildcard ? "HTTP has no wildcards, so use a range such as {000..127}"
                                      : "check the URL");
    }
    if (status != 401 && status != 403)
      return fmt::format("the server answers {}; check the URL", status);
    return fmt::format("the server answers {}, access denied; {}", status,
                       has_token_for(url)
                           ? "check that STOKER_HTTP_TOKEN is valid and gives access to it"
                           : fmt::format("if it takes a bearer token, start stokerd with that in "
                                         "STOKER_HTTP_TOKEN, and with STOKER_HTTP_TOKEN_HOSTS={}",
                                         host_of(url)));
  }

  /// As STOKER_HTTP_TOKEN_HOSTS names it. A token travels in the clear only if that says "http://".
  static std::string_view host_of(std::string_view url) {
    constexpr std::string_view kSecure = "https://";
    if (!is_http_url(url)) return url;
    return origin_of(url).substr(url.starts_with(kSecure) ? kSecure.size() : 0);
  }

  /// A list may name any host, so the token goes only to those that the user has named for it.
  bool has_token_for(const std::string& url) const {
    bool is_named = false;
    const auto compare = [&](std::string_view host) {
      is_named = is_named || boost::iequals(host_of(trimmed(host)), host_of(url));
    };
    for_each_item(token_hosts_, compare, ',');
    return is_named && !token_.empty();
  }

  const std::string token_ = boost::trim_copy(env_text("STOKER_HTTP_TOKEN").value_or(""));
  const std::string token_hosts_ = env_text("STOKER_HTTP_TOKEN_HOSTS").value_or("");
};

}  // namespace

const storage::Storage& http_storage() {
  static const auto* const storage = new HttpStorage;
  return *storage;
}

}  // namespace stoker::remote
