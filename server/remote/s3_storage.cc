#include <xxhash.h>

#include <algorithm>
#include <set>

#include "common/fail.h"
#include "common/location.h"
#include "server/remote/aws_credentials.h"
#include "server/remote/aws_settings.h"
#include "server/remote/object_storage.h"
#include "server/remote/s3_documents.h"

namespace stoker::remote {
namespace {

/// Whether it can be one part of a host's name.
bool is_host_label(std::string_view name) {
  return name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == name.npos;
}

bool means_expiry(const std::string& code) { return code.find("Expired") != std::string::npos; }

struct S3Url {
  explicit S3Url(const std::string& url)
      : bucket(origin_of(url).substr(std::string_view("s3://").size())),
        key(url.substr(std::min(origin_of(url).size() + 1, url.size()))) {}

  std::string bucket;
  std::string key;
};

class S3Storage final : public ObjectStorage {
 public:
  storage::Status status(const std::string& url) const override {
    return S3Url(url).key.empty() ? folder_status(url) : ObjectStorage::status(url);
  }

  storage::Folder list(const std::string& url) const override {
    const S3Url folder(url);
    const std::string prefix = url == origin_of(url) ? "" : folder.key + "/";
    storage::Folder listed{folder_status(url)};
    bool exists = prefix.empty();
    std::set<std::string> tokens;
    for (std::string token; tokens.insert(token).second;) {
      const ListingPage page = list_page(url, prefix, token);
      exists = exists || !page.keys.empty() || !page.prefixes.empty();
      for (const auto& [names, kind] : {std::pair{&page.keys, storage::Kind::kFile},
                                        {&page.prefixes, storage::Kind::kFolder}}) {
        for (const std::string& name : *names) {
          // Consoles mark a folder with an empty object of its name.
          if (!name.starts_with(prefix) || name == prefix || name.find('\0') != name.npos) continue;
          const std::size_t slashes = name.ends_with('/') ? 1 : 0;
          listed.entries.push_back(
              {name.substr(prefix.size(), name.size() - prefix.size() - slashes),
               slashes > 0 ? storage::Kind::kFolder : kind});
        }
      }
      token = page.next_token;
      if (!token.empty()) continue;
      if (!exists) throw SampleError("no object has that prefix; check the bucket and the path");
      return without_repeats(std::move(listed));
    }
    fail<storage::AccessError>("cannot list {}: the server's pages run in a circle", url);
  }

 private:
  /// A prefix has no version, since nothing but a listing tells whether it has changed.
  static storage::Status folder_status(const std::string& url) {
    return {.kind = storage::Kind::kFolder,
            .identity = {.inode = XXH3_64bits(url.data(), url.size())},
            .is_shared = true};
  }

  /// Some servers name a folder on several pages.
  static storage::Folder without_repeats(storage::Folder folder) {
    const auto order = [](const auto& entry) { return std::tie(entry.name, entry.kind); };
    std::ranges::sort(folder.entries, {}, order);
    const auto repeats = std::ranges::unique(folder.entries, {}, order);
    folder.entries.erase(repeats.begin(), repeats.end());
    return folder;
  }

  ListingPage list_page(const std::string& url, const std::string& prefix,
                        const std::string& token) const {
    const auto request = [&] {
      Request made = request_for_key(url, "");
      // Sorted and encoded as the signature needs it.
      made.url +=
          fmt::format("?{}delimiter=%2F&encoding-type=url&list-type=2{}",
                      token.empty() ? "" : "continuation-token=" + percent_encoded(token) + "&",
                      prefix.empty() ? "" : "&prefix=" + percent_encoded(prefix));
      return made;
    };
    const Response response = fetch({url, request});
    if (!response.is_success()) fail_with(url, response);
    auto page = response.is_cut ? std::nullopt : read_listing_page(response.body);
    if (page) return std::move(*page);
    fail<storage::AccessError>(
        "cannot list {}: the answer is no listing of S3's, version 2; check AWS_ENDPOINT_URL", url);
  }

  /// Turns a ConfigError into an AccessError, since bad settings must not pass for a damaged file.
  template <class Action>
  static auto with_access_errors(const std::string& url, const Action& action) {
    try {
      return action();
    } catch (const ConfigError& error) {
      fail<storage::AccessError>("cannot read {}: {}", url, error.what());
    }
  }

  /// Read at first use, since most daemons never need them.
  const AwsSettings& settings() const {
    const std::lock_guard lock(mutex_);
    if (!settings_) settings_.emplace();
    return *settings_;
  }

  std::string region_of(const std::string& bucket) const {
    const std::string& usual = settings().region;
    const std::lock_guard lock(mutex_);
    const auto learnt = regions_.find(bucket);
    return learnt == regions_.end() ? usual : learnt->second;
  }

  std::string address_of(const std::string& bucket, const std::string& region) const {
    const AwsSettings& known = settings();
    std::string endpoint = known.endpoint;
    if (endpoint.empty()) {
      endpoint = fmt::format("https://s3.{}.amazonaws.com{}", region,
                             region.starts_with("cn-") ? ".cn" : "");
    }
    // A dot would not match AWS's certificate, and other stores seldom have a name for each bucket.
    const bool is_virtual = known.addressing_style == "virtual" ||
                            (known.endpoint.empty() && known.addressing_style != "path");
    if (is_virtual && is_host_label(bucket))
      return endpoint.insert(endpoint.find("://") + 3, bucket + ".");
    return endpoint + "/" + percent_encoded(bucket);
  }

  Request request_for_key(const std::string& url, const std::string& key) const {
    return with_access_errors(url, [&] {
      const std::string bucket = S3Url(url).bucket;
      const std::string region = region_of(bucket);
      const AwsCredentials keys = credentials_.get();
      Request request{
          .url = address_of(bucket, region),
          .authorization = {.aws = {region, keys.key_id, keys.secret_key, keys.session_token}},
          .certificates = settings().certificates};
      if (!key.empty() || request.url == origin_of(request.url))
        request.url += "/" + percent_encoded(key, "/");
      return request;
    });
  }

  Request request_for(const std::string& url) const override {
    const std::string key = S3Url(url).key;
    if (key.empty()) throw SampleError("it is a bucket, and no file");
    return request_for_key(url, key);
  }

  bool learn_from(const std::string& url, const Request& request,
                  const Response& refusal) const override {
    const int status = refusal.status;
    if (status != 301 && status != 400 && status != 401 && status != 403) return false;
    const AwsKeys& used = request.authorization.aws;
    std::string region = refusal.header("x-amz-bucket-region");
    if (region.empty()) region = error_word(refusal.body, "Region");
    if (!region.empty() && is_host_label(region) && region != used.region) {
      const std::lock_guard lock(mutex_);
      regions_[S3Url(url).bucket] = region;
      return true;
    }
    using Doubt = AwsCredentialChain::Doubt;
    const bool has_expired = means_expiry(error_word(refusal.body, "Code"));
    with_access_errors(
        url, [&] { return credentials_.get(has_expired ? Doubt::kExpired : Doubt::kRefused); });
    return request_for_key(url, "").authorization.aws != used;
  }

  std::string explain(const std::string& url, const Response& refusal) const override {
    const std::string code = error_word(refusal.body, "Code");
    return fmt::format("{} answers {}{}{}; {}",
                       settings().endpoint.empty() ? "AWS" : settings().endpoint, refusal.status,
                       code.empty() ? "" : " ", code, remedy_for(url, refusal.status, code));
  }

  std::string remedy_for(const std::string& url, int status, const std::string& code) const {
    if (code == "NoSuchBucket") return "check the bucket's name, and AWS_ENDPOINT_URL";
    if (status == 404) return "check the object's path";
    if (code == "RequestTimeTooSkewed") return "set this node's clock";
    if (code == "InvalidObjectState") return "restore the object from its archive";
    if (status == 301 || code == "AuthorizationHeaderMalformed")
      return "check AWS_REGION and AWS_ENDPOINT_URL";
    const AwsCredentials keys = with_access_errors(url, [&] { return credentials_.get(); });
    if (keys.key_id.empty()) {
      return "no credentials were found, so start stokerd with AWS_ACCESS_KEY_ID and "
             "AWS_SECRET_ACCESS_KEY or with AWS_PROFILE, or put them in ~/.aws/credentials";
    }
    if (means_expiry(code)) {
      return fmt::format(
          "the credentials from {} have expired; a long job needs them in a file that is renewed, "
          "or from a credential_process",
          keys.source);
    }
    if (code == "SignatureDoesNotMatch") {
      return fmt::format("check the secret access key that goes with the key id from {}",
                         keys.source);
    }
    return fmt::format(
        "check that the credentials from {} are for this endpoint, and allow s3:GetObject and "
        "s3:ListBucket; without the latter, a missing object is refused too",
        keys.source);
  }

  std::string server_name() const override { return settings().endpoint; }

  mutable AwsCredentialChain credentials_;
  mutable std::mutex mutex_;
  /// Both guarded by mutex_. The settings never change once they are there.
  mutable std::optional<AwsSettings> settings_;
  mutable std::map<std::string, std::string> regions_;
};

}  // namespace

const storage::Storage& s3_storage() {
  static const auto* const storage = new S3Storage;
  return *storage;
}

}  // namespace stoker::remote
