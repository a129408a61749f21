#include "server/remote/transfer.h"

#include <curl/curl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <future>

#include "common/descriptor.h"
#include "common/environment.h"
#include "common/fail.h"
#include "server/remote/aws_signature.h"
#include "server/system/resources.h"
#include "server/system/sample_stats.h"
#include "server/system/threads.h"

namespace stoker::remote {
namespace {

constexpr std::size_t kMaxErrorBytes = 16 << 10;
constexpr long kConnectSeconds = 10;
/// A transfer that has moved nothing for so long is tried again.
constexpr long kStallSeconds = 15;

/// The libcurl in a wheel knows only where the certificates were on the machine that built it.
const std::string& default_certificates() {
  static const std::string file = [] {
    for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
      if (const auto named = env_text(name)) return *named;
    }
    for (const char* path : {"/etc/ssl/certs/ca-certificates.crt",
                             "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
      if (access(path, R_OK) == 0) return std::string(path);
    }
    return std::string();
  }();
  return file;
}

bool is_lasting(CURLcode code) {
  constexpr std::array kLasting{
      CURLE_UNSUPPORTED_PROTOCOL, CURLE_URL_MALFORMAT, CURLE_PEER_FAILED_VERIFICATION,
      CURLE_SSL_CACERT_BADFILE,   CURLE_NOT_BUILT_IN,  CURLE_BAD_FUNCTION_ARGUMENT};
  return std::ranges::count(kLasting, code) > 0;
}

class Transfer {
 public:
  explicit Transfer(const Request& request) : request_(request) {
    if (!handle_) throw std::bad_alloc();
    set(CURLOPT_PRIVATE, this);
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_PATH_AS_IS, 1L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_USERAGENT, "stoker");
    // HTTP/2 would squeeze all requests through one TCP connection.
    set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
    set(CURLOPT_BUFFERSIZE, 128L << 10);
    set(CURLOPT_TCP_KEEPALIVE, 1L);
    set(CURLOPT_CONNECTTIMEOUT, request.is_nearby ? 1L : kConnectSeconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, request.is_nearby ? 2L : kStallSeconds);
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_HEADERFUNCTION, &take_header);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &take_body);
    set(CURLOPT_WRITEDATA, this);
    if (request.is_nearby) set(CURLOPT_PROXY, "");
    if (request.is_put) set(CURLOPT_CUSTOMREQUEST, "PUT");
    const std::string& certificates =
        request.certificates.empty() ? default_certificates() : request.certificates;
    if (!certificates.empty()) {
      set(CURLOPT_CAINFO, certificates.c_str());
      // With a folder too, libcurl would parse the file again for each connection.
      set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
    }
    add_headers();
  }

  CURL* handle() const { return handle_.get(); }
  std::future<Response> result() { return promise_.get_future(); }

  /// This may be destroyed before the call returns.
  void finish(CURLcode code) {
    if (code != CURLE_OK && !response_.is_cut) {
      response_.fault = is_lasting(code) ? Response::Fault::kLasting : Response::Fault::kTransient;
      // The detailed message may quote a URL.
      response_.cause = curl_easy_strerror(code);
      if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
        response_.cause =
            "the server's certificate cannot be verified; check the host's name, or name your "
            "site's certificates in SSL_CERT_FILE, or for S3 in AWS_CA_BUNDLE";
      }
    }
    if (const char* target = get<const char*>(CURLINFO_REDIRECT_URL)) response_.redirect = target;
    const auto time = [&](CURLINFO what) {
      return std::chrono::microseconds(get<curl_off_t>(what));
    };
    const auto first_byte = time(CURLINFO_STARTTRANSFER_TIME_T);
    response_.until_first_byte = first_byte - time(CURLINFO_PRETRANSFER_TIME_T);
    response_.after_first_byte = time(CURLINFO_TOTAL_TIME_T) - first_byte;
    auto promise = std::move(promise_);
    error_ ? promise.set_exception(error_) : promise.set_value(std::move(response_));
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(handle(), option, value);
  }
  template <class Value>
  Value get(CURLINFO what) const {
    Value value{};
    curl_easy_getinfo(handle(), what, &value);
    return value;
  }

  void add_header(const std::string& line) {
    curl_slist* longer = curl_slist_append(headers_.get(), line.c_str());
    if (longer == nullptr) throw std::bad_alloc();
    if (!headers_) headers_.reset(longer);
  }

  void add_headers() {
    const Authorization& secrets = request_.authorization;
    for (const std::string& line : request_.headers) add_header(line);
    for (const std::string& line : secrets.headers) add_header(line);
    if (!request_.range.empty()) {
      const std::int64_t last = request_.offset_bytes + std::ssize(request_.range) - 1;
      set(CURLOPT_RANGE, fmt::format("{}-{}", request_.offset_bytes, last).c_str());
    }
    if (!secrets.aws.key_id.empty()) {
      for (const std::string& line : signing_headers(request_.url, secrets.aws, std::time(nullptr)))
        add_header(line);
    }
    set(CURLOPT_HTTPHEADER, headers_.get());
  }

  template <void (Transfer::*kTake)(std::string_view)>
  static std::size_t pass_on(const char* data, std::size_t size_bytes, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      (transfer.*kTake)({data, size_bytes});
    } catch (...) {
      transfer.error_ = std::current_exception();
    }
    return transfer.error_ || transfer.response_.is_cut ? 0 : size_bytes;
  }
  static std::size_t take_header(char* data, std::size_t /*one*/, std::size_t size, void* self) {
    return pass_on<&Transfer::note_header>(data, size, self);
  }
  static std::size_t take_body(char* data, std::size_t /*one*/, std::size_t size, void* self) {
    return pass_on<&Transfer::note_body>(data, size, self);
  }

  void note_header(std::string_view line) {
    if (line.starts_with("HTTP/")) response_.headers.clear();
    response_.status = static_cast<int>(get<long>(CURLINFO_RESPONSE_CODE));
    const std::size_t colon = line.find(':');
    if (colon == line.npos) return;
    response_.headers[boost::to_lower_copy(std::string(line.substr(0, colon)))] =
        boost::trim_copy(std::string(line.substr(colon + 1)));
  }

  void note_body(std::string_view data) {
    const bool is_success = response_.status / 100 == 2;
    if (is_success && !request_.range.empty()) {
      // A server without ranges sends the file from its start.
      const bool is_wanted = response_.status == 206 || request_.offset_bytes == 0;
      const auto room = request_.range.subspan(response_.range_bytes);
      const std::size_t taken = is_wanted ? std::min(data.size(), room.size()) : 0;
      std::copy_n(data.data(), taken, reinterpret_cast<char*>(room.data()));
      response_.range_bytes += taken;
      response_.is_cut = taken < data.size();
      return;
    }
    std::string& body = response_.body;
    const std::size_t max_bytes = is_success ? request_.max_bytes : kMaxErrorBytes;
    if (is_success && body.empty()) {
      const std::size_t length_bytes = response_.length_bytes().value_or(0);
      response_.is_cut = length_bytes > max_bytes;
      if (response_.is_cut) return;
      body.reserve(length_bytes);
    }
    response_.is_cut = body.size() + data.size() > max_bytes;
    body.append(data.substr(0, max_bytes - body.size()));
  }

  const Request& request_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_easy_init(), curl_easy_cleanup};
  Response response_;
  std::exception_ptr error_;
  std::promise<Response> promise_;
};

/// A thread with connections of its own. Never destroyed.
class TransferLoop {
 public:
  TransferLoop() {
    constexpr long kKeptConnections = 1024;
    curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, kKeptConnections);
    curl_multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, &watch);
    curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
    curl_multi_setopt(multi_, CURLMOPT_TIMERFUNCTION, &set_timer);
    curl_multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
    watch(nullptr, wake_.get(), CURL_POLL_IN, this, nullptr);
    system::start_thread("stoker-http", [this] { run(); }).detach();
  }

  void add(Transfer& transfer) {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(&transfer);
    if (waiting_.size() == 1) eventfd_write(wake_.get(), 1);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr int kManyTransfers = 32;
  static constexpr std::chrono::microseconds kLongestSleep{3000};

  static int watch(CURL* /*handle*/, curl_socket_t socket, int what, void* self, void* /*own*/) {
    const int epoll = static_cast<TransferLoop*>(self)->epoll_.get();
    epoll_event event{.data = {.fd = socket}};
    if ((what & CURL_POLL_IN) != 0) event.events |= EPOLLIN;
    if ((what & CURL_POLL_OUT) != 0) event.events |= EPOLLOUT;
    if (what == CURL_POLL_REMOVE) {
      epoll_ctl(epoll, EPOLL_CTL_DEL, socket, nullptr);
    } else if (epoll_ctl(epoll, EPOLL_CTL_ADD, socket, &event) != 0) {
      epoll_ctl(epoll, EPOLL_CTL_MOD, socket, &event);
    }
    return 0;
  }

  static int set_timer(CURLM* /*multi*/, long milliseconds, void* self) {
    auto& due = static_cast<TransferLoop*>(self)->due_;
    due = Clock::now() + std::chrono::milliseconds(milliseconds);
    if (milliseconds < 0) due.reset();
    return 0;
  }

  [[noreturn]] void run() {
    std::array<epoll_event, 256> events{};
    int running = 0;
    while (true) {
      const auto left =
          std::chrono::ceil<std::chrono::milliseconds>(due_.value_or(Clock::now()) - Clock::now());
      const int limit = due_ ? static_cast<int>(std::max<std::int64_t>(left.count(), 0)) : -1;
      const int ready = epoll_wait(epoll_.get(), events.data(), events.size(), limit);
      const auto woke = Clock::now();
      for (const epoll_event& event : std::span(events).first(std::max(ready, 0))) {
        if (event.data.fd == wake_.get()) {
          start_waiting_transfers();
          continue;
        }
        const int what = ((event.events & (EPOLLIN | EPOLLHUP)) != 0 ? CURL_CSELECT_IN : 0) |
                         ((event.events & EPOLLOUT) != 0 ? CURL_CSELECT_OUT : 0);
        curl_multi_socket_action(multi_, event.data.fd, what, &running);
      }
      if (due_ && *due_ <= Clock::now()) {
        due_.reset();
        curl_multi_socket_action(multi_, CURL_SOCKET_TIMEOUT, 0, &running);
      }
      finish_ended();
      // Waking for each packet would take the workers' cores, and their caches, far more often.
      if (running >= kManyTransfers && ready < std::ssize(events))
        std::this_thread::sleep_until(woke + std::min(latency_ / 10, kLongestSleep));
    }
  }

  void start_waiting_transfers() {
    std::unique_lock lock(mutex_);
    eventfd_t ignored = 0;
    eventfd_read(wake_.get(), &ignored);
    const std::vector<Transfer*> transfers = std::exchange(waiting_, {});
    lock.unlock();
    for (Transfer* transfer : transfers) {
      if (curl_multi_add_handle(multi_, transfer->handle()) != CURLM_OK)
        transfer->finish(CURLE_OUT_OF_MEMORY);
    }
  }

  void finish_ended() {
    for (int left = 0; const CURLMsg* message = curl_multi_info_read(multi_, &left);) {
      const CURLcode code = message->data.result;
      char* transfer = nullptr;
      curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
      curl_off_t first_byte = 0;
      curl_easy_getinfo(message->easy_handle, CURLINFO_STARTTRANSFER_TIME_T, &first_byte);
      latency_ = std::chrono::microseconds(first_byte);
      curl_multi_remove_handle(multi_, message->easy_handle);
      reinterpret_cast<Transfer*>(transfer)->finish(code);
    }
  }

  const Descriptor epoll_{checked(epoll_create1(EPOLL_CLOEXEC), "watch connections")};
  const Descriptor wake_{checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "watch connections")};
  CURLM* const multi_ = curl_multi_init();
  std::optional<Clock::time_point> due_;
  /// Of the last transfer.
  std::chrono::microseconds latency_{};
  std::mutex mutex_;
  /// Guarded by mutex_.
  std::vector<Transfer*> waiting_;
};

TransferLoop& next_loop() {
  static const auto& loops = *[] {
    // One thread decrypts about as much as four others decode.
    constexpr int kCpusPerLoop = 4;
    curl_global_init(CURL_GLOBAL_DEFAULT);
    auto* made =
        new std::vector<TransferLoop*>(std::clamp(system::usable_cpus() / kCpusPerLoop, 1, 8));
    std::ranges::generate(*made, [] { return new TransferLoop; });
    return made;
  }();
  static std::atomic<std::size_t> turn = 0;
  return *loops[turn++ % loops.size()];
}

}  // namespace

std::string Response::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

std::optional<std::int64_t> Response::length_bytes() const {
  const std::string text = header("content-length");
  std::int64_t length = -1;
  std::from_chars(text.data(), text.data() + text.size(), length);
  return length >= 0 ? std::optional(length) : std::nullopt;
}

Response transfer(const Request& request) {
  system::thread_stats.has_asked_server = true;
  TransferLoop& loop = next_loop();
  Transfer own(request);
  std::future<Response> result = own.result();
  static std::atomic<int> under_way = 0;
  const bool is_first = under_way++ == 0;
  loop.add(own);
  result.wait();
  --under_way;
  Response response = result.get();
  response.was_first = is_first;
  system::thread_stats.was_mostly_latency = response.until_first_byte > response.after_first_byte;
  return response;
}

}  // namespace stoker::remote
