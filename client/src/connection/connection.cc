#include "client/src/connection/connection.h"

#include <poll.h>

#include "client/src/connection/host_program.h"
#include "common/environment.h"
#include "common/fail.h"
#include "common/failure.h"
#include "common/mounts.h"
#include "common/versions.h"

namespace stoker {

namespace {

/// Shows how far a listing has come. Without a bar, only a remote one is worth lines in a job's
/// log.
class ListingWatch {
 public:
  /// Whether it is a remote one that has advanced.
  bool note(const proto::ListingProgress& progress) {
    const auto now = Clock::now();
    if (hooks().show_listing) {
      hooks().show_listing(&progress);
    } else if (progress.is_remote() && now >= next_line_) {
      const double part = progress.part_done();
      fmt::print(stderr, "stoker: indexing remote files, {} samples so far{}\n", progress.samples(),
                 part > 0 ? fmt::format(" ({:.0f}%)", 100 * part) : "");
      next_line_ = now + std::min<Clock::duration>(now - began_, std::chrono::minutes(1));
    }
    return std::exchange(samples_, progress.samples()) < progress.samples() && progress.is_remote();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point began_ = Clock::now();
  Clock::time_point next_line_ = began_ + std::chrono::seconds(2);
  std::int64_t samples_ = 0;
};

}  // namespace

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
  ListingWatch listing;
  bool has_advanced = false;
  const auto attempt = [&](std::chrono::milliseconds slice) {
    while (true) {
      // A daemon that hung up may have said why, so its end is read whatever this gives.
      channel_.flush();
      pollfd watch{socket(), POLLIN, 0};
      if (channel_.unsent_frames() > 0) watch.events |= POLLOUT;
      if (poll(&watch, 1, static_cast<int>(slice.count())) <= 0) return false;
      const bool connected = channel_.fill();
      while (channel_.take(reply)) {
        if (!reply.has_progress()) return true;
        has_advanced = listing.note(reply.progress()) || has_advanced;
      }
      if (!connected) fail_disconnected();
      if (reply.has_progress()) return false;
    }
  };
  bool answered = wait_for(limit, attempt);
  // Terabytes of shards may take longer than any fixed limit.
  while (!answered && std::exchange(has_advanced, false)) answered = wait_for(limit, attempt);
  if (request.has_describe() && hooks().show_listing) hooks().show_listing(nullptr);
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
