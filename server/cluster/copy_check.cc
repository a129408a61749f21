#include "server/cluster/copy_check.h"

#include <chrono>

#include "server/system/threads.h"
#include "stoker/error.h"

namespace stoker::cluster {

CopyCheck::FileSystem& CopyCheck::file_system(int owner, std::uint64_t device) {
  const std::lock_guard lock(mutex_);
  return file_systems_[{owner, device}];
}

bool CopyCheck::has_same_versions(int owner) {
  const std::lock_guard lock(mutex_);
  const auto first = file_systems_.lower_bound({owner, 0});
  const auto end = file_systems_.lower_bound({owner + 1, 0});
  return first != end &&
         std::all_of(first, end, [](const auto& seen) { return seen.second.equal_versions > 0; });
}

std::atomic<int>& CopyCheck::equal_members(FileSystem& seen, const std::string& shard,
                                           const storage::Status& lent) {
  const std::lock_guard lock(mutex_);
  return seen.equal_members[{shard, lent.identity.modified_nanoseconds}];
}

storage::Status CopyCheck::own_status(const storage::Source& source, FileSystem& seen) {
  // On an object store each call is a round trip, during which another worker can have the CPU.
  std::optional<system::Blocking> blocking;
  if (seen.is_slow) blocking.emplace();
  const auto began = std::chrono::steady_clock::now();
  const storage::Status status = source.status();
  seen.is_slow = std::chrono::steady_clock::now() - began > std::chrono::microseconds(200);
  return status;
}

CopyCheck::Result CopyCheck::check(const storage::Source& source, const Owner& owner,
                                   cache::Loaded& lent) try {
  constexpr int kComparedContents = 32;
  constexpr int kComparedMembers = 2;
  FileSystem& seen = file_system(owner.rank, lent.status.device);
  const bool is_shared = seen.equal_versions > 0 && !owner.has_other_copy;
  // A range is of the shard as this node opened it, and the owner lends the present one.
  if (is_shared && !source.range) return Result::kSame;

  const storage::Status own = own_status(source, seen);
  if (own.version != storage::kNoVersion && own.version == lent.status.version) {
    ++seen.equal_versions;
    return Result::kSame;
  }
  if (is_shared || lent.is_trusted) return Result::kDoubtful;
  if (own.kind != storage::Kind::kFile ||
      own.identity.size_bytes != lent.status.identity.size_bytes) {
    seen.has_other_data = true;
    return Result::kOtherData;
  }
  auto* const members = source.range ? &equal_members(seen, source.location, lent.status) : nullptr;
  // A file without a version is still being written.
  if (seen.has_other_data || owner.has_other_listing || seen.equal_contents < kComparedContents ||
      (members != nullptr && *members < kComparedMembers) || own.version == storage::kNoVersion) {
    if (!std::ranges::equal(source.read().bytes(), lent.bytes)) {
      seen.has_other_data = true;
      return Result::kOtherData;
    }
    ++seen.equal_contents;
    if (members != nullptr) ++*members;
  }
  // Pixels that are cached of it will be checked against the local file.
  lent.status = own;
  return Result::kSame;
} catch (const SampleError&) {
  return Result::kDoubtful;
}

}  // namespace stoker::cluster
