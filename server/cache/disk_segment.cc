#include "server/cache/disk_segment.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>

namespace stoker::cache {
namespace {

static_assert(std::endian::native == std::endian::little && sizeof(DiskHeader) == 40 &&
              sizeof(DiskSegment::Entry) == 16);

constexpr std::size_t kNumberDigits = 16;

std::uint64_t checksum_of(DiskHeader header, Bytes content) {
  header.checksum = 0;
  return XXH3_64bits_withSeed(content.data(), content.size(), XXH3_64bits(&header, sizeof header));
}

struct stat stat_of(const Descriptor& file) {
  struct stat found{};
  fstat(file.get(), &found);
  return found;
}

off_t offset_of(DiskSegment::Place place) {
  return off_t{DiskSegment::kUnitBytes} * place.offset_units;
}

/// A short write sets no errno, and means that the disk is full.
bool is_written(ssize_t result, std::size_t size_bytes) {
  if (result >= 0) errno = ENOSPC;
  return std::cmp_equal(result, size_bytes);
}

}  // namespace

std::optional<std::string> DiskSegment::name_in(const std::string& file_name) {
  constexpr std::size_t kNameBytes = 2 * kNumberDigits + 1;
  if (file_name.find_first_not_of("0123456789abcdef-") != kNameBytes) return std::nullopt;
  const std::string extension = file_name.substr(kNameBytes);
  if (extension != ".data" && extension != ".keys") return std::nullopt;
  return file_name.substr(0, kNameBytes);
}

std::shared_ptr<DiskSegment> DiskSegment::open_with(int folder, const std::string& name,
                                                    int flags) {
  auto segment = std::make_shared<DiskSegment>();
  segment->name_ = name;
  flags |= O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  segment->data_ = Descriptor(openat(folder, (name + ".data").c_str(), flags, 0600));
  if (!segment->data_) return nullptr;
  segment->keys_ = Descriptor(openat(folder, (name + ".keys").c_str(), flags | O_APPEND, 0600));
  if (!segment->keys_) return nullptr;
  // A shuffle has no use for a record's neighbours.
  posix_fadvise(segment->data_.get(), 0, 0, POSIX_FADV_RANDOM);
  return segment;
}

std::shared_ptr<DiskSegment> DiskSegment::open(int folder, const std::string& name) {
  return open_with(folder, name, 0);
}

std::shared_ptr<DiskSegment> DiskSegment::create(int folder, std::uint64_t group) {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  auto segment =
      open_with(folder, fmt::format("{:016x}-{:016x}", now.count(), group), O_CREAT | O_EXCL);
  if (!segment || !segment->lock_for_writing()) return nullptr;
  segment->begin_writing();
  return segment;
}

void DiskSegment::unlink_files(int folder, const std::string& name) {
  for (const char* extension : {".keys", ".data"}) unlinkat(folder, (name + extension).c_str(), 0);
}

std::uint64_t DiskSegment::group() const {
  return std::strtoull(&name_[kNumberDigits + 1], nullptr, 16);
}

std::int64_t DiskSegment::last_use() const {
  const timespec time = stat_of(data_).st_mtim;
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

bool DiskSegment::is_removed() const { return stat_of(data_).st_nlink == 0; }

std::vector<DiskSegment::Entry> DiskSegment::new_entries() {
  constexpr std::int64_t kMostEntries = 1 << 16;
  constexpr std::int64_t kEntryBytes = sizeof(Entry);
  std::vector<Entry> entries;
  while (entries.empty() && !is_writer_) {
    const std::int64_t fresh = stat_of(keys_).st_size / kEntryBytes - known_entries_;
    entries.resize(std::clamp<std::int64_t>(fresh, 0, kMostEntries));
    const ssize_t got = pread(keys_.get(), entries.data(), entries.size() * kEntryBytes,
                              known_entries_ * kEntryBytes);
    if (got < kEntryBytes) return {};
    entries.resize(got / kEntryBytes);
    known_entries_ += std::ssize(entries);
    size_bytes_ = std::min(stat_of(data_).st_size, kMaxBytes);
    const auto end_of = [](const Entry& entry) {
      return std::int64_t{entry.place.offset_units} + entry.place.size_units;
    };
    std::erase_if(entries, [&](const Entry& entry) {
      return entry.place.size_units == 0 || end_of(entry) * std::int64_t{kUnitBytes} > size_bytes_;
    });
    for (const Entry& entry : entries)
      end_units_ = std::max<std::uint32_t>(end_units_, end_of(entry));
  }
  return entries;
}

bool DiskSegment::read(const Entry& entry, DiskHeader& header, Buffer& content) const {
  if (is_time_due_ && is_time_due_.exchange(false)) futimens(data_.get(), nullptr);
  const std::size_t room_bytes = kUnitBytes * entry.place.size_units - sizeof header;
  const std::array<iovec, 2> parts{
      {{&header, sizeof header}, {content.resize(room_bytes), room_bytes}}};
  const ssize_t got = preadv(data_.get(), parts.data(), parts.size(), offset_of(entry.place));
  return std::cmp_greater_equal(got, sizeof header + header.size_bytes) &&
         header.key == entry.key &&
         header.checksum == checksum_of(header, {content.data(), header.size_bytes});
}

void DiskSegment::set_in_use(bool is_in_use) {
  if (is_in_use_.exchange(is_in_use) == is_in_use) return;
  flock(data_.get(), is_in_use ? LOCK_SH | LOCK_NB : LOCK_UN);
  is_time_due_ = true;
}

bool DiskSegment::remove(int folder) {
  if (flock(data_.get(), LOCK_EX | LOCK_NB) != 0) {
    // The attempt has dropped this daemon's own lock.
    if (is_in_use_) flock(data_.get(), LOCK_SH | LOCK_NB);
    return false;
  }
  unlink_files(folder, name_);
  // An idle daemon may have it open, and would keep its blocks from being freed.
  return ftruncate(data_.get(), 0) == 0 || is_removed();
}

bool DiskSegment::lock_for_writing() { return flock(keys_.get(), LOCK_EX | LOCK_NB) == 0; }

void DiskSegment::begin_writing() {
  // Behind half an entry, all further ones would be misread.
  is_writer_ = ftruncate(keys_.get(), known_entries_ * std::int64_t{sizeof(Entry)}) == 0;
  size_bytes_ = std::clamp(stat_of(data_).st_size, used_bytes(), kMaxBytes);
}

bool DiskSegment::grow(std::int64_t more_bytes) {
  const bool has_grown =
      fallocate(data_.get(), 0, size_bytes_, more_bytes) == 0 ||
      (errno == EOPNOTSUPP && ftruncate(data_.get(), size_bytes_ + more_bytes) == 0);
  if (has_grown) size_bytes_ += more_bytes;
  return has_grown;
}

DiskSegment::Place DiskSegment::reserve(std::uint32_t size_units) {
  return {std::exchange(end_units_, end_units_ + size_units), size_units};
}

bool DiskSegment::write(Place place, DiskHeader header, Bytes content) const {
  header.size_bytes = content.size();
  header.checksum = checksum_of(header, content);
  const std::array<iovec, 2> parts{
      {{&header, sizeof header}, {const_cast<std::uint8_t*>(content.data()), content.size()}}};
  const Entry entry{header.key, place};
  return is_written(pwritev(data_.get(), parts.data(), parts.size(), offset_of(place)),
                    sizeof header + content.size()) &&
         is_written(::write(keys_.get(), &entry, sizeof entry), sizeof entry);
}

}  // namespace stoker::cache
