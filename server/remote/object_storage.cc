#include "server/remote/object_storage.h"

#include <curl/curl.h>
#include <xxhash.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "common/fail.h"
#include "common/location.h"
#include "server/storage/source.h"

namespace stoker::remote {
namespace {

/// That of a list, the largest file that is read from start to end.
constexpr std::size_t kMaxDownloadBytes = std::size_t{4} << 30;

std::uint64_t hash_of(std::string_view text, std::uint64_t seed = 0) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

struct ContentRange {
  explicit ContentRange(const Response& response) {
    std::sscanf(response.header("content-range").c_str(),
                "bytes %18" SCNd64 "-%18" SCNd64 "/%18" SCNd64, &first, &last, &file_bytes);
  }

  std::int64_t first = -1;
  std::int64_t last = -1;
  std::int64_t file_bytes = -1;
};

/// Of the whole file. None if the server does not say.
std::optional<std::int64_t> file_bytes_in(const Response& response) {
  // Only an empty file lacks the first byte.
  if (response.status == 416) return 0;
  if (response.status == 206) {
    const std::int64_t size_bytes = ContentRange(response).file_bytes;
    return size_bytes >= 0 ? std::optional(size_bytes) : std::nullopt;
  }
  if (response.is_cut) return response.length_bytes();
  return response.body.size() + response.range_bytes;
}

bool has_file(const Response& probed) { return probed.is_success() || probed.status == 416; }
bool is_missing(const Response& response) {
  return response.status == 404 || response.status == 410;
}

/// As a proxy or a login page gives it, in the place of any file.
bool is_web_page(const Response& response) {
  const std::size_t first = response.body.find_first_not_of(" \t\r\n");
  return response.header("content-type").starts_with("text/html") &&
         (first == std::string::npos || response.body[first] == '<');
}

/// What tells a file's versions apart.
struct Validators {
  explicit Validators(const Response& response)
      : etag(response.header("etag")), modified(response.header("last-modified")) {}

  bool is_strong() const { return etag.starts_with('"'); }
  bool contradicts(const Validators& other) const {
    if (!etag.empty() && !other.etag.empty()) return etag != other.etag;
    return !modified.empty() && !other.modified.empty() && modified != other.modified;
  }

  std::string etag;
  std::string modified;
};

/// A time in whole seconds tells nothing of a second change within the same one.
bool has_settled(const Response& response) {
  const time_t modified = curl_getdate(response.header("last-modified").c_str(), nullptr);
  const time_t now = curl_getdate(response.header("date").c_str(), nullptr);
  return modified > 0 && (now > 0 ? now : std::time(nullptr)) - modified > 1;
}

}  // namespace

class ObjectStorage::Object final : public storage::File {
 public:
  Object(const ObjectStorage& storage, std::string url, const Response& probed, Shortcut shortcut)
      : storage_(storage),
        url_(std::move(url)),
        status_(storage.status_in(url_, probed)),
        validators_(probed),
        shortcut_(std::move(shortcut)) {
    if (!probed.body.empty() && probed.is_success()) whole_ = probed.body;
  }

  storage::Status status() const override { return status_; }

  std::size_t read(std::int64_t offset_bytes, std::span<std::uint8_t> out) const override {
    const std::int64_t rest_bytes = status_.identity.size_bytes - offset_bytes;
    out = out.first(std::clamp<std::int64_t>(rest_bytes, 0, std::ssize(out)));
    if (!status_.has_ranges && !out.empty())
      return whole().copy(reinterpret_cast<char*>(out.data()), out.size(), offset_bytes);
    // A server may give less than it is asked for.
    for (std::size_t done = 0; done < out.size();)
      done += read_some(offset_bytes + static_cast<std::int64_t>(done), out.subspan(done));
    return out.size();
  }

  std::shared_ptr<const std::uint8_t> map(std::size_t /*size_bytes*/) const override {
    throw SampleError(
        "it is in Fortran's order, so each row is strewn over the whole file; download it, or save "
        "it with numpy.ascontiguousarray()");
  }

 private:
  bool is_replaced(const Response& response) const {
    if (response.status == 412 || response.status == 416) return true;
    const std::int64_t size_bytes = status_.identity.size_bytes;
    return response.is_success() && (validators_.contradicts(Validators(response)) ||
                                     file_bytes_in(response).value_or(size_bytes) != size_bytes);
  }

  void check(const Response& response) const {
    if (is_replaced(response) || is_missing(response)) {
      fail<storage::AccessError>("{} has been {} since the dataset was opened; open it again", url_,
                                 is_missing(response) ? "removed" : "replaced");
    }
    if (!response.is_success()) storage_.fail_with(url_, response);
  }

  std::size_t read_some(std::int64_t offset_bytes, std::span<std::uint8_t> out) const {
    const auto request = [&] {
      Request made = storage_.request_for(url_);
      made.range = out;
      made.offset_bytes = offset_bytes;
      if (validators_.is_strong()) made.headers.push_back("If-Match: " + validators_.etag);
      return made;
    };
    const auto find_fault = [&](const Response& response) {
      if (!response.is_success()) return "";
      if (response.status != 206 && response.header("content-type").starts_with("text/html"))
        return "the server sends a web page in its place";
      if (is_replaced(response)) return "";
      if (response.status != 206) {
        const bool has_same_size = file_bytes_in(response) == status_.identity.size_bytes;
        return response.range_bytes == out.size() && has_same_size
                   ? ""
                   : "the server ignores the byte range";
      }
      const ContentRange range(response);
      if (range.first != offset_bytes || response.is_cut) return "the server sends another range";
      const bool is_whole = response.range_bytes > 0 &&
                            std::cmp_equal(response.range_bytes, range.last - range.first + 1);
      return is_whole ? "" : "the answer is cut short";
    };
    std::unique_lock lock(mutex_);
    Shortcut shortcut = shortcut_;
    lock.unlock();
    const Response response = storage_.fetch({url_, request, find_fault, &shortcut});
    check(response);
    lock.lock();
    shortcut_ = std::move(shortcut);
    return response.range_bytes;
  }

  const std::string& whole() const {
    const std::lock_guard lock(mutex_);
    if (whole_.empty()) {
      Response response = storage_.download(url_, kMaxDownloadBytes);
      check(response);
      whole_ = std::move(response.body);
    }
    return whole_;
  }

  const ObjectStorage& storage_;
  const std::string url_;
  const storage::Status status_;
  const Validators validators_;
  mutable std::mutex mutex_;
  /// Both guarded by mutex_. The content is held only if the server has no ranges.
  mutable Shortcut shortcut_;
  mutable std::string whole_;
};

Response ObjectStorage::fetch(Client::Call call) const {
  constexpr int kMaxCorrections = 2;
  Request last;
  call.request = [&last, make = call.request] { return last = make(); };
  for (int corrections = 0;; ++corrections) {
    Response response = client_.fetch(call);
    if (response.is_success() || corrections == kMaxCorrections ||
        !learn_from(call.location, last, response)) {
      return response;
    }
  }
}

void ObjectStorage::fail_with(const std::string& url, const Response& refusal) const {
  if (is_missing(refusal) && refusal.body.find(">NoSuchBucket<") == std::string::npos)
    throw storage::MissingObject(explain(url, refusal));
  fail<storage::AccessError>("cannot read {}: {}", url, explain(url, refusal));
}

Response ObjectStorage::probe(const std::string& url, Shortcut* shortcut) const {
  std::uint8_t first = 0;
  const auto request = [&] {
    Request made = request_for(url);
    made.range = {&first, 1};
    return made;
  };
  return fetch({.location = url, .request = request, .shortcut = shortcut});
}

Response ObjectStorage::download(const std::string& url, std::size_t max_bytes) const {
  const auto request = [&] {
    Request made = request_for(url);
    made.max_bytes = max_bytes;
    return made;
  };
  const auto find_fault = [](const Response& response) {
    const bool is_part = response.is_success() && response.status != 200 && response.status != 203;
    return is_part ? fmt::format("the server answers {}, without the file", response.status) : "";
  };
  Response response = fetch({url, request, find_fault});
  if (response.is_success() && response.is_cut)
    fail<SampleError>("it is over the limit of {} bytes", max_bytes);
  return response;
}

storage::Status ObjectStorage::status_in(const std::string& url, const Response& response) const {
  const std::int64_t size_bytes = file_bytes_in(response).value_or(0);
  const Validators validators(response);
  const std::string& tag = validators.etag.empty() ? validators.modified : validators.etag;
  // The disk cache keeps these, so what goes into one must never change.
  const std::uint64_t digest = hash_of(tag, hash_of(url, hash_of(server_name(), size_bytes)));
  const bool has_version = !validators.etag.empty() || has_settled(response);
  return {.kind = storage::Kind::kFile,
          .identity = {size_bytes, digest, static_cast<std::int64_t>(digest)},
          .version = has_version ? digest | 1 : storage::kNoVersion,
          .device = static_cast<std::uint32_t>(hash_of(origin_of(url))) | 1,
          .is_shared = true,
          .has_ranges = response.status == 206 || size_bytes <= 1};
}

storage::Status ObjectStorage::status(const std::string& url) const {
  const Response response = probe(url);
  if (!has_file(response)) return {};
  note_present(url);
  return status_in(url, response);
}

std::unique_ptr<storage::File> ObjectStorage::open(const std::string& url) const {
  Shortcut shortcut;
  Response response = probe(url, &shortcut);
  if (response.is_success() && !file_bytes_in(response))
    response = download(url, kMaxDownloadBytes);
  if (!has_file(response)) fail_with(url, response);
  return std::make_unique<Object>(*this, url, response, std::move(shortcut));
}

std::optional<storage::Status> ObjectStorage::read_whole(const std::string& url,
                                                         const Room& room) const {
  const Response response = download(url, storage::kMaxFileBytes);
  if (is_missing(response) || (response.is_success() && is_web_page(response))) {
    rule_out_outage(url);
    if (response.is_success())
      throw storage::MissingObject("the server sends a web page in its place");
  }
  if (!response.is_success()) fail_with(url, response);
  note_present(url);
  std::ranges::copy(response.body, reinterpret_cast<char*>(room(response.body.size())));
  return status_in(url, response);
}

void ObjectStorage::note_present(const std::string& url) const {
  const std::lock_guard lock(mutex_);
  auto& present = present_[std::string(origin_of(url))];
  present[hash_of(url) % present.size()] = url;
}

void ObjectStorage::rule_out_outage(const std::string& url) const {
  std::unique_lock lock(mutex_);
  const auto present = present_[std::string(origin_of(url))];
  lock.unlock();
  std::string missing;
  for (const std::string& other : present) {
    if (other.empty() || other == url) continue;
    const Response response = probe(other);
    if (has_file(response) && !is_web_page(response)) return;
    missing = other;
  }
  if (missing.empty()) return;
  fail<ServiceError>(
      "cannot read {}, nor files that were there before, such as {}; check the server and any "
      "proxy",
      url, missing);
}

void mount_all() {
  new storage::Mount("http://", http_storage());
  new storage::Mount("https://", http_storage());
  new storage::Mount("s3://", s3_storage());
}

}  // namespace stoker::remote
