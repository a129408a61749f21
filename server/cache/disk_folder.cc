#include "server/cache/disk_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <thread>

#include "common/fail.h"
#include "common/text.h"
#include "common/versions.h"
#include "proto/status.pb.h"
#include "server/cache/disk_segment.h"
#include "server/storage/file_systems.h"

namespace stoker::cache {
namespace {

struct FileSystem {
  explicit FileSystem(int fd) { fstatfs(fd, &found); }

  std::int64_t free_bytes() const {
    return static_cast<std::int64_t>(found.f_bavail) * found.f_bsize;
  }
  std::int64_t size_bytes() const {
    return static_cast<std::int64_t>(found.f_blocks) * found.f_bsize;
  }

  struct statfs found{};
};

Descriptor open_again(int folder) {
  return Descriptor(openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

}  // namespace

std::filesystem::path DiskFolder::path_for(const DiskOptions& options) {
  return std::filesystem::absolute(options.folder) /
         fmt::format("stoker-v{}-{}", kDiskCacheVersion, geteuid());
}

DiskFolder::DiskFolder(const DiskOptions& options) : path_(path_for(options)) {
  std::error_code error;
  std::filesystem::create_directories(path_.parent_path(), error);
  if (error) fail<ServiceError>("it cannot be made: {}", error.message());
  if (mkdir(path_.c_str(), 0700) != 0 && errno != EEXIST)
    fail<ServiceError>("it cannot be made: {}", errno_text());
  folder_ = Descriptor(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat found{};
  if (!folder_ || fstat(fd(), &found) != 0)
    fail<ServiceError>("it cannot be opened as a folder that is no link: {}", errno_text());
  // Whoever can write there can put any picture in a sample's place.
  if (found.st_uid != geteuid() || (found.st_mode & 022) != 0)
    throw ServiceError("it is another user's, or others can write to it; remove it");
  if ((found.st_mode & 077) != 0) checked(fchmod(fd(), 0700), "make it private");
  constexpr std::size_t kMaxBytes = std::size_t{1} << 60;
  capacity_bytes_ =
      options.size_bytes
          ? static_cast<std::int64_t>(std::min(*options.size_bytes, kMaxBytes))
          : (FileSystem(fd()).free_bytes() + contents().value_or(Contents()).size_bytes) / 2;
}

bool DiskFolder::is_removed() const {
  struct stat found{};
  return fstat(fd(), &found) != 0 || found.st_nlink == 0;
}

std::int64_t DiskFolder::spare_bytes() const {
  constexpr std::int64_t kMaxMarginBytes = std::int64_t{1} << 30;
  const FileSystem file_system(fd());
  return file_system.free_bytes() - std::min(file_system.size_bytes() / 20, kMaxMarginBytes);
}

std::optional<DiskFolder::Contents> DiskFolder::contents() const {
  Contents contents;
  const auto close = [](DIR* stream) { closedir(stream); };
  const std::unique_ptr<DIR, decltype(close)> stream(fdopendir(open_again(fd()).release()));
  if (!stream) return std::nullopt;
  while (const dirent* entry = readdir(stream.get())) {
    const auto name = DiskSegment::name_in(entry->d_name);
    struct stat found{};
    if (!name || fstatat(fd(), entry->d_name, &found, AT_SYMLINK_NOFOLLOW) != 0) continue;
    contents.segments.insert(*name);
    contents.size_bytes += found.st_size;
  }
  return contents;
}

Descriptor DiskFolder::lock() const {
  constexpr int kAttempts = 250;
  Descriptor own = open_again(fd());
  for (int attempt = 0; own && attempt < kAttempts; ++attempt) {
    if (flock(own.get(), LOCK_EX | LOCK_NB) == 0) return own;
    if (errno != EWOULDBLOCK) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return {};
}

void DiskFolder::report(proto::DiskCacheStatus& status) const {
  const FileSystem file_system(fd());
  struct stat found{};
  fstat(fd(), &found);
  status.set_folder(as_text(path_));
  status.set_capacity_bytes(static_cast<double>(capacity_bytes_));
  status.set_size_bytes(static_cast<double>(contents().value_or(Contents()).size_bytes));
  status.set_free_bytes(static_cast<double>(file_system.free_bytes()));
  status.set_is_on_shared_file_system(storage::is_shared_device(found.st_dev));
  status.set_is_in_memory(file_system.found.f_type == TMPFS_MAGIC);
}

}  // namespace stoker::cache
