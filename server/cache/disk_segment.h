#pragma once
// Version 1 of the disk cache's format. A segment is two files, with little-endian numbers:
//
//   NAME.data  records, each on a multiple of 64 bytes: a DiskHeader and its content
//   NAME.keys  16 bytes for each record: its key, and its offset and size in units of 64 bytes
//
// NAME is the time of its creation and the hash of its dataset's name. Records are only appended,
// and nothing is synced: the keys are mere hints, and each read verifies the record's checksum.
//
// Daemons share segments. The one that appends has an exclusive flock on the keys. Those that read
// have a shared one on the data, which keeps others from removing the segment.

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/descriptor.h"
#include "server/image/buffer.h"
#include "server/image/image.h"

namespace stoker::cache {

struct DiskHeader {
  /// XXH3 of the content, seeded with that of the rest of the header.
  std::uint64_t checksum = 0;
  std::uint64_t key = 0;
  std::uint64_t version = 0;
  std::uint32_t size_bytes = 0;
  /// As in a Sighting.
  std::uint32_t device = 0;
  std::uint32_t digest = 0;
  std::uint32_t unused = 0;
};

/// read() and write() are for any thread. Its owner keeps all other calls apart.
class DiskSegment {
 public:
  static constexpr std::size_t kUnitBytes = 64;
  static constexpr std::int64_t kMaxBytes = std::int64_t{kUnitBytes} << 31;

  struct Place {
    std::uint32_t offset_units = 0;
    std::uint32_t size_units = 0;
  };
  struct Entry {
    std::uint64_t key = 0;
    Place place;
  };

  static std::uint32_t units_for(std::size_t content_bytes) {
    return (sizeof(DiskHeader) + content_bytes + kUnitBytes - 1) / kUnitBytes;
  }
  /// Of the segment that a file belongs to. None if it is no such file.
  static std::optional<std::string> name_in(const std::string& file_name);

  /// Both give null, and leave errno set, if they fail. A new one is this daemon's to append to.
  static std::shared_ptr<DiskSegment> create(int folder, std::uint64_t group);
  static std::shared_ptr<DiskSegment> open(int folder, const std::string& name);
  static void unlink_files(int folder, const std::string& name);

  const std::string& name() const { return name_; }
  std::uint64_t group() const;
  /// When it was last written, or first read by a loader, in nanoseconds.
  std::int64_t last_use() const;
  bool is_removed() const;

  /// Some of those that others have added since the last call. Empty once there are no more.
  std::vector<Entry> new_entries();
  /// False if the record is damaged, or another's.
  bool read(const Entry& entry, DiskHeader& header, Buffer& content) const;

  void set_in_use(bool is_in_use);
  /// False if another daemon uses it.
  bool remove(int folder);

  bool is_writer() const { return is_writer_; }
  /// False if another daemon is. Call new_entries() to its end between this and begin_writing().
  bool lock_for_writing();
  void begin_writing();
  std::int64_t used_bytes() const { return std::int64_t{kUnitBytes} * end_units_; }
  std::int64_t size_bytes() const { return size_bytes_; }
  /// These two leave errno set if they fail.
  bool grow(std::int64_t more_bytes);
  bool write(Place place, DiskHeader header, Bytes content) const;
  /// There must be room.
  Place reserve(std::uint32_t size_units);

 private:
  static std::shared_ptr<DiskSegment> open_with(int folder, const std::string& name, int flags);

  std::string name_;
  Descriptor data_;
  Descriptor keys_;
  std::int64_t size_bytes_ = 0;
  std::int64_t known_entries_ = 0;
  std::uint32_t end_units_ = 0;
  bool is_writer_ = false;
  std::atomic<bool> is_in_use_ = false;
  /// The next read() updates the file's time, since that may wait for the disk.
  mutable std::atomic<bool> is_time_due_ = false;
};

}  // namespace stoker::cache
