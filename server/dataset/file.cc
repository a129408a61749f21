#include "server/dataset/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <xxhash.h>

#include <array>
#include <chrono>

#include "common/descriptor.h"
#include "server/dataset/storage_calls.h"

namespace stoker {

Stamp stamp_of(const struct stat& status) {
  using namespace std::chrono;
  const timespec& changed = status.st_ctim;
  const auto age = system_clock::now().time_since_epoch() - seconds(changed.tv_sec) -
                   nanoseconds(changed.tv_nsec);
  // Some file systems keep whole seconds; the others follow the kernel's tick.
  if (abs(age) < (changed.tv_nsec == 0 ? 2000ms : 20ms)) return kNoStamp;
  const std::array<std::int64_t, 6> facts{static_cast<std::int64_t>(status.st_ino),
                                          status.st_size,
                                          status.st_mtim.tv_sec,
                                          status.st_mtim.tv_nsec,
                                          changed.tv_sec,
                                          changed.tv_nsec};
  return XXH3_64bits(facts.data(), sizeof facts) | 1;
}

Stamp stamp_of(const std::string& path) {
  const StorageTimer timer(path);
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? stamp_of(status) : kNoStamp;
}

Stamp stamp_of_folder(int fd) {
  struct stat status{};
  struct statfs system{};
  // Object stores are mounted through FUSE, and make up their folders' times.
  constexpr long kFuse = 0x65735546;  // Not in the headers of kernels before 5.17.
  const bool is_telling =
      fstat(fd, &status) == 0 && fstatfs(fd, &system) == 0 && system.f_type != kFuse;
  return is_telling ? stamp_of(status) : kNoStamp;
}

Stamp stamp_of_folder(const std::string& path) {
  const StorageTimer timer(path);
  // Opening has NFS ask its server, where a plain stat could be a minute old.
  return stamp_of_folder(Descriptor(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)).get());
}

std::int64_t size_of(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : -1;
}

void check_file_limit(std::size_t size_bytes) {
  if (size_bytes > kMaxFileBytes) {
    fail<SampleError>("its {} bytes are over the limit of {}", size_bytes, kMaxFileBytes);
  }
}

FileContent read_file(const std::string& path) {
  const StorageTimer timer(path);
  // Without O_NONBLOCK, opening a named pipe would wait for ever.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) fail_to_read();
  if (!S_ISREG(status.st_mode)) throw SampleError("it is not a regular file");
  check_file_limit(status.st_size);

  FileContent content;
  content.stamp = stamp_of(status);
  const auto size_bytes = static_cast<std::size_t>(status.st_size);
  std::uint8_t* data = content.buffer.resize(size_bytes);
  while (content.size_bytes < size_bytes) {
    const ssize_t got =
        read(file.get(), data + content.size_bytes, size_bytes - content.size_bytes);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail_to_read();
    if (got > 0) content.size_bytes += got;
  }
  return content;
}

}  // namespace stoker
