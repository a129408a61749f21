#include "server/dataset/large_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <atomic>

#include "server/dataset/digest.h"
#include "server/dataset/storage_calls.h"

namespace stoker {
namespace {

std::atomic<rlim_t> kept_descriptors = 0;

bool may_keep_descriptor() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (++kept_descriptors <= limit.rlim_cur / 4) return true;
  --kept_descriptors;
  return false;
}

struct stat status_of(int fd) {
  struct stat status{};
  if (fstat(fd, &status) != 0) fail_to_read();
  return status;
}

/// Without the time of change, which a mere chmod or a new link moves.
std::array<std::int64_t, 4> identity_of(const struct stat& status) {
  return {status.st_size, static_cast<std::int64_t>(status.st_ino), status.st_mtim.tv_sec,
          status.st_mtim.tv_nsec};
}

}  // namespace

LargeFile::LargeFile(std::string path) : path_(std::move(path)) {
  const StorageTimer timer(path_);
  Descriptor file = open_unless_kept();
  const struct stat status = status_of(file.get());
  if (!S_ISREG(status.st_mode)) throw SampleError("it is not a regular file");
  identity_ = identity_of(status);
  stamp_ = stamp_of(status);
  if (may_keep_descriptor()) kept_ = std::move(file);
}

LargeFile::~LargeFile() {
  if (kept_) --kept_descriptors;
}

std::uint64_t LargeFile::digest() const {
  constexpr std::int64_t kEndBytes = 65536;
  return digest_of(size_bytes(), read(0, kEndBytes),
                   read(std::max<std::int64_t>(size_bytes() - kEndBytes, 0), kEndBytes));
}

void LargeFile::read(std::int64_t offset_bytes, std::size_t size_bytes, void* out) const {
  const StorageTimer timer(path_);
  const Descriptor own = open_unless_kept();
  const int fd = own ? own.get() : kept_.get();
  std::size_t done = 0;
  while (done < size_bytes) {
    const ssize_t got = pread(fd, static_cast<char*>(out) + done, size_bytes - done,
                              offset_bytes + static_cast<off_t>(done));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail_to_read();
    if (got > 0) done += got;
  }
  check_unchanged(fd);
  if (done < size_bytes) throw SampleError("the file is truncated");
}

std::string LargeFile::read(std::int64_t offset_bytes, std::size_t size_bytes) const {
  const std::size_t rest_bytes = std::max<std::int64_t>(this->size_bytes() - offset_bytes, 0);
  std::string content(std::min(size_bytes, rest_bytes), '\0');
  read(offset_bytes, content.size(), content.data());
  return content;
}

std::shared_ptr<const std::uint8_t> LargeFile::map() const {
  const Descriptor own = open_unless_kept();
  void* data = mmap(nullptr, size_bytes(), PROT_READ, MAP_SHARED, own ? own.get() : kept_.get(), 0);
  if (data == MAP_FAILED) fail_to_read();
  return {static_cast<std::uint8_t*>(data), [size = size_bytes()](void* at) { munmap(at, size); }};
}

void LargeFile::check_unchanged() const {
  const Descriptor own = open_unless_kept();
  check_unchanged(own ? own.get() : kept_.get());
}

Descriptor LargeFile::open_unless_kept() const {
  if (kept_) return {};
  Descriptor file(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) fail_to_read();
  return file;
}

void LargeFile::check_unchanged(int fd) const {
  if (identity_of(status_of(fd)) != identity_) {
    throw SampleError("the file has changed since the dataset was opened; open it again");
  }
}

}  // namespace stoker
