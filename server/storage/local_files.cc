#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <xxhash.h>

#include <array>
#include <chrono>

#include "common/descriptor.h"
#include "common/fail.h"
#include "server/storage/file_systems.h"
#include "server/storage/storage.h"

namespace stoker::storage {
namespace {

[[noreturn]] void fail_with_errno() {
  if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) {
    fail<ServiceError>("stokerd cannot open more files: {}", errno_text());
  }
  throw SampleError(errno_text());
}

/// Saved listings keep these, so what goes into one must never change.
Version version_of(const struct stat& status) {
  using namespace std::chrono;
  const timespec& changed = status.st_ctim;
  const auto age = system_clock::now().time_since_epoch() - seconds(changed.tv_sec) -
                   nanoseconds(changed.tv_nsec);
  // It could change again within the same tick. Some file systems keep whole seconds, and the
  // others follow the kernel's tick.
  if (abs(age) < (changed.tv_nsec == 0 ? 2000ms : 20ms)) return kNoVersion;
  const std::array<std::int64_t, 6> facts{static_cast<std::int64_t>(status.st_ino),
                                          status.st_size,
                                          status.st_mtim.tv_sec,
                                          status.st_mtim.tv_nsec,
                                          changed.tv_sec,
                                          changed.tv_nsec};
  return XXH3_64bits(facts.data(), sizeof facts) | 1;
}

Status from_stat(const struct stat& status) {
  const auto modified =
      static_cast<std::uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 + status.st_mtim.tv_nsec;
  return {S_ISREG(status.st_mode)   ? Kind::kFile
          : S_ISDIR(status.st_mode) ? Kind::kFolder
                                    : Kind::kOther,
          {status.st_size, status.st_ino, static_cast<std::int64_t>(modified)},
          version_of(status),
          status.st_dev,
          is_shared_device(status.st_dev)};
}

Status status_of_open(int fd) {
  struct stat found{};
  if (fstat(fd, &found) != 0) return {};
  Status status = from_stat(found);
  // Object stores are mounted through FUSE, and make up their folders' times.
  constexpr long kFuse = 0x65735546;  // Not in the headers of kernels before 5.17.
  if (struct statfs mounted{};
      status.kind == Kind::kFolder && (fstatfs(fd, &mounted) != 0 || mounted.f_type == kFuse)) {
    status.version = kNoVersion;
  }
  return status;
}

class LocalFile final : public File {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for ever.
  explicit LocalFile(const std::string& path)
      : file_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (!file_) fail_with_errno();
  }

  Status status() const override {
    const Status status = status_of_open(file_.get());
    if (status.kind == Kind::kMissing) fail_with_errno();
    return status;
  }

  std::size_t read(std::int64_t offset_bytes, std::span<std::uint8_t> out) const override {
    std::size_t done = 0;
    while (done < out.size()) {
      const ssize_t got = pread(file_.get(), out.data() + done, out.size() - done,
                                offset_bytes + static_cast<off_t>(done));
      if (got == 0) break;
      if (got < 0 && errno != EINTR) fail_with_errno();
      if (got > 0) done += got;
    }
    return done;
  }

  std::shared_ptr<const std::uint8_t> map(std::size_t size_bytes) const override {
    void* data = mmap(nullptr, size_bytes, PROT_READ, MAP_SHARED, file_.get(), 0);
    if (data == MAP_FAILED) fail_with_errno();
    return {static_cast<std::uint8_t*>(data), [size_bytes](void* at) { munmap(at, size_bytes); }};
  }

 private:
  Descriptor file_;
};

class LocalFiles final : public Storage {
 public:
  Status status(const std::string& path) const override {
    struct stat found{};
    if (stat(path.c_str(), &found) != 0) return {};
    Status status = from_stat(found);
    if (status.kind != Kind::kFolder) return status;
    // Opening has NFS ask its server, where a plain stat could be a minute old.
    const Descriptor folder(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    status.version = status_of_open(folder.get()).version;
    return status;
  }

  std::unique_ptr<File> open(const std::string& path) const override {
    return std::make_unique<LocalFile>(path);
  }

  Folder list(const std::string& path) const override {
    const auto close = [](DIR* stream) { closedir(stream); };
    const std::unique_ptr<DIR, decltype(close)> stream(opendir(path.c_str()));
    if (!stream) fail_with_errno();
    Folder folder{status_of_open(dirfd(stream.get()))};
    while (true) {
      errno = 0;
      const dirent* found = readdir(stream.get());
      if (found == nullptr) break;
      auto& kind = folder.entries.emplace_back(Folder::Entry{found->d_name}).kind;
      if (found->d_type != DT_LNK && found->d_type != DT_UNKNOWN) {
        kind = found->d_type == DT_DIR   ? Kind::kFolder
               : found->d_type == DT_REG ? Kind::kFile
                                         : Kind::kOther;
      }
    }
    if (errno != 0) fail_with_errno();
    return folder;
  }
};

}  // namespace

const Storage& local_files() {
  static const auto* const files = new LocalFiles;
  return *files;
}

}  // namespace stoker::storage
