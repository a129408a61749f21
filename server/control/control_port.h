#pragma once

#include <array>
#include <atomic>
#include <deque>

#include "common/control_file.h"
#include "server/control/http_server.h"

namespace stoker::control {

/// The read-only routes, and the file by which the command line finds them. However many requests
/// come, the daemon is asked one thing at a time, and not too often.
class ControlPort {
 public:
  /// Called on the port's thread. It must not block, and may answer on any thread.
  using StatusSource =
      std::function<void(bool of_whole_job, std::function<void(proto::JobStatus)> answer)>;

  /// `identity` lacks only the address and the token. Throws ConfigError if it cannot listen.
  ControlPort(const std::string& host, int port, proto::ControlAddress identity,
              StatusSource source);

  std::string address() const;
  /// Until this is called, the daemon counts as starting, and the source is not asked.
  void open() { is_open_ = true; }
  void withdraw_file() { file_.reset(); }

 private:
  using Use = std::function<void(const proto::JobStatus&)>;

  struct Inquiry {
    std::deque<Use> waiting;
    bool is_under_way = false;
  };

  void route(const HttpServer::Request& request, const HttpServer::Respond& respond);
  void with_status(bool of_whole_job, Use use);
  void inquire(bool of_whole_job);
  void touch_file_later();

  const StatusSource source_;
  const std::string token_;
  std::atomic<bool> is_open_ = false;
  /// For this node and for the whole job. For the port's thread only.
  std::array<Inquiry, 2> inquiries_;
  HttpServer server_;
  std::shared_ptr<ControlFile> file_;
  /// For the port's thread.
  std::weak_ptr<ControlFile> touched_file_;
};

}  // namespace stoker::control
