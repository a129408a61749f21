#include "server/cluster/copy_check.h"

#include "stoker/error.h"

namespace stoker::cluster {

CopyCheck::FileSystem& CopyCheck::file_system(int owner, std::uint64_t device) {
  const std::lock_guard lock(mutex_);
  return file_systems_[{owner, device}];
}

CopyCheck::Result CopyCheck::check(const storage::Source& source, int owner,
                                   cache::Loaded& lent) try {
  constexpr int kComparedContents = 32;
  FileSystem& seen = file_system(owner, lent.status.device);
  const bool is_shared = seen.equal_versions > 0;
  // A range is of the shard as this node opened it, and the owner lends the present one.
  if (is_shared && !source.range) return Result::kSame;

  const storage::Status own = source.status();
  if (own.version != storage::kNoVersion && own.version == lent.status.version) {
    ++seen.equal_versions;
    return Result::kSame;
  }
  if (is_shared) return Result::kDoubtful;
  if (own.kind != storage::Kind::kFile ||
      own.identity.size_bytes != lent.status.identity.size_bytes) {
    seen.has_other_data = true;
    return Result::kOtherData;
  }
  // A file without a version is still being written.
  if (seen.has_other_data || seen.equal_contents < kComparedContents ||
      own.version == storage::kNoVersion) {
    if (!std::ranges::equal(source.read().bytes(), lent.bytes)) {
      seen.has_other_data = true;
      return Result::kOtherData;
    }
    ++seen.equal_contents;
  }
  // Pixels that are cached of it will be checked against the local file.
  lent.status = own;
  return Result::kSame;
} catch (const SampleError&) {
  return Result::kDoubtful;
}

}  // namespace stoker::cluster
