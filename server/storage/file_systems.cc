#include "server/storage/file_systems.h"

#include <fmt/format.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <fstream>
#include <map>
#include <mutex>
#include <sstream>

namespace stoker::storage {
namespace {

/// Empty if no mount has that device, as for a subvolume or an overlay's layer.
std::string type_of(std::uint64_t device) {
  const std::string wanted = fmt::format("{}:{}", major(device), minor(device));
  std::ifstream mounts("/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream fields(line);
    std::string field;
    if (!(fields >> field >> field >> field) || field != wanted) continue;
    while (fields >> field && field != "-") continue;
    fields >> field;
    return field;
  }
  return "";
}

}  // namespace

bool is_shared_type(std::string_view type) {
  static constexpr std::array kShared{
      "9p",           "afs",          "beegfs",         "ceph",
      "cifs",         "gpfs",         "lustre",         "nfs",
      "nfs4",         "panfs",        "pvfs2",          "smb3",
      "wekafs",       "fuse.beegfs",  "fuse.blobfuse2", "fuse.ceph-fuse",
      "fuse.daos",    "fuse.gcsfuse", "fuse.glusterfs", "fuse.juicefs",
      "fuse.quobyte", "fuse.rclone",  "fuse.s3fs",      "fuse.sshfs"};
  return std::ranges::find(kShared, type) != kShared.end();
}

bool is_shared_device(std::uint64_t device) {
  using Clock = std::chrono::steady_clock;
  /// A device's number may pass to another mount.
  struct Answer {
    bool is_shared = false;
    Clock::time_point expiry;
  };
  static auto& mutex = *new std::mutex;
  static auto& answers = *new std::map<std::uint64_t, Answer>;
  const auto now = Clock::now();
  const std::lock_guard lock(mutex);
  Answer& answer = answers[device];
  if (answer.expiry <= now)
    answer = {is_shared_type(type_of(device)), now + std::chrono::minutes(1)};
  return answer.is_shared;
}

}  // namespace stoker::storage
