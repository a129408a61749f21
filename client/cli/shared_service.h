#pragma once

// Several `stoker run`s share a service that has a name. Its daemons belong to none of them, but to
// a process that the first one forks. Each holds a connection to that keeper, which sends them the
// daemons' log, and which ends when the last connection does.

#include <string>
#include <vector>

#include "common/descriptor.h"

namespace stoker {

/// One run's share in a service. It has the calls of a DaemonKeeper.
class SharedService {
 public:
  SharedService(std::string service, std::vector<std::string> daemon_flags);
  SharedService(const SharedService&) = delete;
  SharedService& operator=(const SharedService&) = delete;
  /// The last one waits for the daemons to end.
  ~SharedService();

  /// Also takes the service over if its keeper has been killed.
  void tend();
  int news() const { return keeper_.get(); }
  bool has_served() const { return has_served_; }

 private:
  void join_or_start();
  /// False once the keeper has hung up.
  bool print_log();

  const std::string service_;
  /// That of the keeper's socket.
  const std::string keeper_name_;
  const std::vector<std::string> daemon_flags_;
  Descriptor keeper_;
  bool has_served_ = false;
  bool has_failed_ = false;
  bool is_first_ = false;
  int refusals_ = 0;
};

}  // namespace stoker
