#include "server/control/http_server.h"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <list>
#include <thread>

#include "common/fail.h"
#include "server/system/threads.h"

namespace stoker::control {
namespace {

using namespace std::chrono_literals;
namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr auto kTransferDeadline = 5s;
constexpr auto kAnswerDeadline = 3s;
/// Other users can reach the port, and must not use up the descriptors that batches need.
constexpr std::size_t kMaxExchanges = 32;
/// So that a flood of them cannot take a core from the workers.
constexpr auto kPauseAfterAccepting = 2ms;

/// One request and its response. Its parser refuses any body, and a header over 8 KiB.
class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  explicit Exchange(tcp::socket socket)
      : socket_(std::move(socket)), timer_(socket_.get_executor()) {}

  void read(const HttpServer::Handler& handler) {
    after(kTransferDeadline, &Exchange::close);
    http::async_read(socket_, buffer_, request_,
                     [self = shared_from_this(), &handler](const error_code& error, std::size_t) {
                       self->handle(error, handler);
                     });
  }

  void close() {
    error_code ignored;
    socket_.close(ignored);
    timer_.cancel();
  }

 private:
  void handle(const error_code& error, const HttpServer::Handler& handler) {
    if (error) return respond({400, error.message() + "\n"});
    if (request_.method() != http::verb::get) return respond({405, "this port is read-only\n"});
    after(kAnswerDeadline, &Exchange::give_up);
    handler({request_.target(), request_[http::field::authorization]},
            [weak = weak_from_this()](HttpServer::Response response) {
              if (const auto self = weak.lock()) self->respond(std::move(response));
            });
  }

  void give_up() { respond({503, "the daemon's event loop is stuck\n"}); }

  void respond(HttpServer::Response response) {
    if (std::exchange(has_responded_, true)) return;
    response_.result(response.status);
    response_.body() = std::move(response.body);
    response_.set(http::field::content_type, response.type);
    response_.set(http::field::cache_control, "no-store");
    response_.set("X-Content-Type-Options", "nosniff");
    if (response.status == 401) response_.set(http::field::www_authenticate, "Bearer");
    response_.keep_alive(false);
    response_.prepare_payload();
    after(kTransferDeadline, &Exchange::close);
    http::async_write(
        socket_, response_,
        [self = shared_from_this()](const error_code&, std::size_t) { self->close(); });
  }

  /// Replaces the earlier deadline.
  void after(std::chrono::seconds delay, void (Exchange::*action)()) {
    timer_.expires_after(delay);
    timer_.async_wait([self = shared_from_this(), action](const error_code& cancelled) {
      if (!cancelled) (*self.*action)();
    });
  }

  tcp::socket socket_;
  asio::steady_timer timer_;
  boost::beast::flat_buffer buffer_;
  http::request<http::empty_body> request_;
  http::response<http::string_body> response_;
  bool has_responded_ = false;
};

}  // namespace

struct HttpServer::State {
  void serve(tcp::socket socket) {
    exchanges.remove_if([](const auto& exchange) { return exchange.expired(); });
    // The oldest goes, so that idle connections cannot lock a health check out.
    if (exchanges.size() >= kMaxExchanges) {
      exchanges.front().lock()->close();
      exchanges.pop_front();
    }
    const auto exchange = std::make_shared<Exchange>(std::move(socket));
    exchanges.push_back(exchange);
    exchange->read(handler);
  }

  void accept() {
    acceptor.async_accept([this](const error_code& error, tcp::socket socket) {
      if (!error) serve(std::move(socket));
      // Out of descriptors, accepting fails at once, again and again.
      pause.expires_after(error ? 100ms : kPauseAfterAccepting);
      pause.async_wait([this](const error_code&) { accept(); });
    });
  }

  Handler handler;
  asio::io_context context;
  tcp::acceptor acceptor{context};
  asio::steady_timer pause{context};
  tcp::endpoint endpoint;
  std::list<std::weak_ptr<Exchange>> exchanges;
  std::thread thread;
};

HttpServer::HttpServer(const std::string& host, int port, Handler handler)
    : state_(std::make_unique<State>()) {
  state_->handler = std::move(handler);
  try {
    const tcp::endpoint wanted =
        *tcp::resolver(state_->context)
             .resolve(host, std::to_string(port), tcp::resolver::numeric_service)
             .begin();
    state_->acceptor = tcp::acceptor(state_->context, wanted);
  } catch (const boost::system::system_error& error) {
    fail<ConfigError>("cannot open the control port {}:{}: {}; choose another with --control", host,
                      port, error.code().message());
  }
  state_->endpoint = state_->acceptor.local_endpoint();
  state_->accept();
  state_->thread =
      system::start_thread("stoker-control", [state = state_.get()] { state->context.run(); });
}

HttpServer::~HttpServer() {
  state_->context.stop();
  state_->thread.join();
}

std::string HttpServer::address() const { return state_->endpoint.address().to_string(); }

int HttpServer::port() const { return state_->endpoint.port(); }

void HttpServer::post(std::function<void()> callback, std::chrono::milliseconds delay) {
  const auto timer = std::make_shared<asio::steady_timer>(state_->context, delay);
  timer->async_wait([timer, callback = std::move(callback)](const error_code&) { callback(); });
}

}  // namespace stoker::control
