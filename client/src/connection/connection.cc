#include "client/src/connection/connection.h"

#include <poll.h>

#include "client/src/connection/host_program.h"
#include "common/environment.h"
#include "common/fail.h"
#include "common/failure.h"
#include "common/mounts.h"
#include "common/versions.h"

namespace stoker {

Connection::Connection(Descriptor socket, DaemonAddress address, Seconds limit)
    : socket_(std::move(socket)),
      channel_(socket_.get()),
      address_(std::move(address)),
      daemon_(address_.is_private ? "the private daemon"
                                  : fmt::format("the daemon of service '{}' on {}",
                                                address_.service, host_name())) {
  proto::ClientMessage hello;
  hello.mutable_hello()->set_version(kProtocolVersion);
  hello.mutable_hello()->set_mounts(own_mounts());
  welcome_ = ask(hello, limit, "answer").welcome();
  if (welcome_.version() != kProtocolVersion) {
    fail<ServiceError>("{} speaks protocol version {}, and this client version {}", daemon_,
                       welcome_.version(), kProtocolVersion);
  }
}

proto::DaemonMessage Connection::ask(const proto::ClientMessage& request, Seconds limit,
                                     const char* action) {
  channel_.queue(request);
  proto::DaemonMessage reply;
  const bool answered = wait_for(limit, [&](std::chrono::milliseconds slice) {
    while (true) {
      // A daemon that hung up may have said why, so its end is read whatever this gives.
      channel_.flush();
      pollfd watch{socket(), POLLIN, 0};
      if (channel_.unsent_frames() > 0) watch.events |= POLLOUT;
      if (poll(&watch, 1, static_cast<int>(slice.count())) <= 0) return false;
      const bool connected = channel_.fill();
      while (channel_.take(reply)) {
        if (!reply.has_progress()) return true;
        if (hooks().show_listing) hooks().show_listing(&reply.progress());
      }
      if (!connected) fail_disconnected();
      if (reply.has_progress()) return false;
    }
  });
  if (request.describe().wants_progress()) hooks().show_listing(nullptr);
  if (!answered) fail_timed_out(limit, action);
  if (reply.has_failure()) std::rethrow_exception(to_exception(reply.failure()));
  return reply;
}

void Connection::fail_disconnected() const {
  fail<Disconnected>("{} went away; see its log for the cause, which may be lack of memory",
                     daemon_);
}

void Connection::fail_timed_out(Seconds limit, const char* action) const {
  fail<ServiceError>(
      "{} did not {} within {} s; check that it runs and that its storage answers, or raise "
      "timeout or STOKER_TIMEOUT",
      daemon_, action, limit.count());
}

}  // namespace stoker
