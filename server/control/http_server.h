#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

namespace stoker::control {

/// Answers GET requests on a thread of its own, with limits on their size, time and number.
class HttpServer {
 public:
  struct Request {
    std::string target;
    std::string authorization;
  };
  struct Response {
    int status = 200;
    std::string body;
    std::string type = "text/plain; charset=utf-8";
  };
  /// For the server's thread. If it is not called within a few seconds, the answer is a 503.
  using Respond = std::function<void(Response)>;
  using Handler = std::function<void(const Request&, Respond)>;

  /// Port 0 takes a free one. Throws ConfigError if it cannot listen.
  HttpServer(const std::string& host, int port, Handler handler);
  ~HttpServer();

  std::string address() const;
  int port() const;
  /// From any thread: runs this on the server's.
  void post(std::function<void()> callback, std::chrono::milliseconds delay = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stoker::control
