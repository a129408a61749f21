#pragma once

// Each daemon publishes its control port's address and token in an owner-only file in the user's
// cache folder. It holds a lock on the file, so that one left by a killed daemon is known as stale.

#include <filesystem>
#include <vector>

#include "common/descriptor.h"
#include "proto/status.pb.h"

namespace stoker {

/// The file exists for as long as this object does.
class ControlFile {
 public:
  explicit ControlFile(const proto::ControlAddress& address);
  ControlFile(const ControlFile&) = delete;
  ControlFile& operator=(const ControlFile&) = delete;
  ~ControlFile();

  /// Shows other hosts that the daemon lives. Call it this often.
  void touch() const;
  static constexpr std::chrono::minutes kTouchEvery{5};

 private:
  std::filesystem::path path_;
  Descriptor lock_;
};

/// This user's daemons on this host, by service and rank. Stale files are removed on the way.
std::vector<proto::ControlAddress> live_control_addresses();
/// Those on other hosts that share the folder, the newest first. Locks need not reach across hosts,
/// so some may be of daemons that were killed in the last few minutes.
std::vector<proto::ControlAddress> remote_control_addresses();

}  // namespace stoker
