#pragma once
// Every read of a dataset goes through a Storage. The functions at the end pick the one for a
// location, and time the call, so that slow storage is noticed whatever its kind.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "stoker/error.h"

namespace stoker::storage {

/// Changes whenever a file's content or a folder's entries may have.
using Version = std::uint64_t;
/// For what is missing, or could change unnoticed. Nothing of it is cached.
inline constexpr Version kNoVersion = 0;

/// Unlike a version, this survives a chmod or a new link.
struct Identity {
  std::int64_t size_bytes = 0;
  std::uint64_t inode = 0;
  std::int64_t modified_nanoseconds = 0;

  bool operator==(const Identity&) const = default;
};

enum class Kind : std::uint8_t { kMissing, kFile, kFolder, kOther };

struct Status {
  Kind kind = Kind::kMissing;
  Identity identity;
  Version version = kNoVersion;
  /// Equal for the files of one file system.
  std::uint64_t device = 0;
  /// Other machines use that file system too, and a call may go to their server.
  bool is_shared = false;
  /// False if its server can only send the whole file.
  bool has_ranges = true;
};

/// A server withholds a file, or the version that was opened. That is no damage to a sample, and
/// must not be skipped. The message has the location.
class AccessError : public ServiceError {
 public:
  using ServiceError::ServiceError;
};

/// A server that answers has no such file.
class MissingObject : public SampleError {
 public:
  using SampleError::SampleError;
};

/// An open file, for any thread.
class File {
 public:
  virtual ~File() = default;
  virtual Status status() const = 0;
  /// Returns how much it has read, which is less than asked for only at the file's end.
  virtual std::size_t read(std::int64_t offset_bytes, std::span<std::uint8_t> out) const = 0;
  /// The first so many bytes, for scattered reads.
  virtual std::shared_ptr<const std::uint8_t> map(std::size_t size_bytes) const = 0;
};

struct Folder {
  struct Entry {
    std::string name;
    /// None if it would take a call of status() to tell, as for a link.
    std::optional<Kind> kind;
  };
  /// As it was before the entries were read.
  Status status;
  std::vector<Entry> entries;
};

/// Thread-safe, and calls may block for any time. They throw SampleError with the cause but no
/// location, or ServiceError if the file is not to blame.
class Storage {
 public:
  virtual ~Storage() = default;
  /// What cannot be seen is missing. Throws only if there is no answer.
  virtual Status status(const std::string& location) const = 0;
  virtual std::unique_ptr<File> open(const std::string& location) const = 0;
  virtual Folder list(const std::string& location) const = 0;

  /// Gives memory for so many bytes.
  using Room = std::function<std::uint8_t*(std::size_t)>;
  /// For a storage that needs no open() to read a whole file. The status has the size that was
  /// read.
  virtual std::optional<Status> read_whole(const std::string& /*location*/,
                                           const Room& /*room*/) const {
    return std::nullopt;
  }
};

/// Serves every location for which nothing is mounted.
const Storage& local_files();

/// While this lives, the storage serves the locations that start with the prefix. No other thread
/// may use storage while a Mount is made or destroyed.
class Mount {
 public:
  Mount(std::string prefix, const Storage& storage);
  Mount(const Mount&) = delete;
  Mount& operator=(const Mount&) = delete;
  ~Mount();

 private:
  friend const Storage& storage_for(const std::string& location);
  std::string prefix_;
  const Storage& storage_;
};

const Storage& storage_for(const std::string& location);

/// Loads the module that STOKER_STORAGE_MODULE names, if any, and puts it in front of the local
/// files for good. Tests slow and break a real daemon's storage that way. Throws ConfigError.
void mount_module();
/// What such a module exports.
extern "C" __attribute__((visibility("default"))) const Storage* stoker_wrap_storage(
    const Storage& inner);

Status status_of(const std::string& location);
Folder list(const std::string& location);

inline bool is_unchanged(const std::string& location, Version version) {
  return version != kNoVersion && status_of(location).version == version;
}

}  // namespace stoker::storage
