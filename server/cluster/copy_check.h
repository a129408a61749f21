#pragma once
// A path may name other files on another node, as on local disks. A file system on which lent files
// have had this node's very versions is shared, and from then on costs no call to storage. On any
// other, each file's size is compared, and the content of the first few, and of each shard's first.

#include <map>
#include <mutex>

#include "server/cache/source_cache.h"

namespace stoker::cluster {

/// Tells whether a lent file is what this node would have read. Thread-safe.
class CopyCheck {
 public:
  enum class Result : std::uint8_t {
    kSame,
    /// It has changed meanwhile, or cannot be read here.
    kDoubtful,
    kOtherData,
  };

  struct Owner {
    int rank = 0;
    /// One of the two nodes is known to read a copy, though it may have cloned inodes and times.
    bool has_other_copy = false;
    bool has_other_listing = false;
  };

  /// May wait for storage. Gives a file that is the same the status that it has on this node.
  Result check(const storage::Source& source, const Owner& owner, cache::Loaded& lent);

  /// Whether that owner's files have had this node's versions, on each file system so far. Only
  /// then can a file that it has not just checked be told from a newer one.
  bool has_same_versions(int owner);

 private:
  struct FileSystem {
    std::atomic<int> equal_versions = 0;
    std::atomic<int> equal_contents = 0;
    std::atomic<bool> has_other_data = false;
    std::atomic<bool> is_slow = false;
    /// By the owner's shard and its time. The map is guarded by mutex_.
    std::map<std::pair<std::string, std::int64_t>, std::atomic<int>> equal_members;
  };

  FileSystem& file_system(int owner, std::uint64_t device);
  std::atomic<int>& equal_members(FileSystem& seen, const std::string& shard,
                                  const storage::Status& lent);
  static storage::Status own_status(const storage::Source& source, FileSystem& seen);

  std::mutex mutex_;
  /// By owner and its device. The map is guarded by mutex_.
  std::map<std::pair<int, std::uint64_t>, FileSystem> file_systems_;
};

}  // namespace stoker::cluster
