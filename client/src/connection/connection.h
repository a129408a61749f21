#pragma once

#include <string>

#include "client/src/connection/forks.h"
#include "common/channel.h"
#include "proto/protocol.pb.h"
#include "stoker/error.h"
#include "stoker/options.h"

namespace stoker {

/// The daemon went away. Another may take its place, so this failure is worth a retry.
class Disconnected : public ServiceError {
 public:
  using ServiceError::ServiceError;
};

/// A greeted socket to one daemon. For one thread at a time.
class Connection {
 public:
  /// `daemon` names the other end in messages.
  Connection(Descriptor socket, std::string daemon, bool is_private, Seconds limit);

  const proto::Welcome& welcome() const { return welcome_; }
  bool is_private() const { return is_private_; }
  bool is_inherited() const { return mark_.is_inherited(); }

  /// Throws the daemon's failure, Disconnected, or a ServiceError that it did not `action` in time.
  /// The connection is of no more use then.
  proto::DaemonMessage ask(const proto::ClientMessage& request, Seconds limit, const char* action);

  int socket() const { return socket_.get(); }
  Channel& channel() { return channel_; }
  [[noreturn]] void fail_disconnected() const;
  [[noreturn]] void fail_timed_out(Seconds limit, const char* action) const;

 private:
  ForkMark mark_;
  UninheritedDescriptor socket_;
  Channel channel_;
  std::string daemon_;
  bool is_private_;
  proto::Welcome welcome_;
};

}  // namespace stoker
