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

/// Where another process finds the same daemon, also after that has been restarted.
struct DaemonAddress {
  std::string service;
  int host_rank = 0;
  bool is_private = false;
};

/// A socket to one daemon, after Hello and Welcome. For one thread at a time.
class Connection {
 public:
  Connection(Descriptor socket, DaemonAddress address, Seconds limit);

  const proto::Welcome& welcome() const { return welcome_; }
  const DaemonAddress& address() const { return address_; }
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
  DaemonAddress address_;
  /// For messages.
  std::string daemon_;
  proto::Welcome welcome_;
};

}  // namespace stoker
