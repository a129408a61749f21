#include "server/storage/large_file.h"

#include <sys/resource.h>

#include <algorithm>

#include "common/location.h"
#include "server/storage/call_timer.h"
#include "stoker/error.h"

namespace stoker::storage {
namespace {

std::atomic<rlim_t> kept_descriptors = 0;

bool may_keep_descriptor() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (++kept_descriptors <= limit.rlim_cur / 4) return true;
  --kept_descriptors;
  return false;
}

}  // namespace

LargeFile::LargeFile(std::string path) : path_(std::move(path)), is_remote_(is_url(path_)) {
  const CallTimer timer(path_);
  auto file = storage_for(path_).open(path_);
  status_ = file->status();
  if (status_.kind != Kind::kFile) throw SampleError("it is not a regular file");
  version_ = status_.version;
  if (is_remote_ || may_keep_descriptor()) kept_ = std::move(file);
}

LargeFile::~LargeFile() {
  if (kept_ && !is_remote_) --kept_descriptors;
}

template <class Action>
auto LargeFile::with_file(const Action& action) const {
  return kept_ ? action(*kept_) : action(*storage_for(path_).open(path_));
}

void LargeFile::require_ranges() const {
  if (status_.has_ranges) return;
  throw SampleError(
      "its server does not answer requests for byte ranges, which a shuffle needs; use one that "
      "does, such as nginx or S3, or download the file");
}

Version LargeFile::version() const {
  if (version_ == kNoVersion) {
    const CallTimer timer(path_);
    version_ = with_file([&](const File& file) { return checked_status(file).version; });
  }
  return version_;
}

void LargeFile::read(std::int64_t offset_bytes, std::size_t size_bytes, void* out) const {
  const CallTimer timer(path_);
  with_file([&](const File& file) {
    const std::size_t done = file.read(offset_bytes, {static_cast<std::uint8_t*>(out), size_bytes});
    checked_status(file);
    if (done < size_bytes) throw SampleError("the file is truncated");
  });
}

std::string LargeFile::read(std::int64_t offset_bytes, std::size_t size_bytes) const {
  const std::size_t rest_bytes = std::max<std::int64_t>(this->size_bytes() - offset_bytes, 0);
  std::string content(std::min(size_bytes, rest_bytes), '\0');
  read(offset_bytes, content.size(), content.data());
  return content;
}

std::shared_ptr<const std::uint8_t> LargeFile::map() const {
  return with_file([&](const File& file) { return file.map(size_bytes()); });
}

void LargeFile::check_unchanged() const {
  with_file([&](const File& file) { checked_status(file); });
}

Status LargeFile::checked_status(const File& file) const {
  const Status now = file.status();
  if (now.identity != status_.identity) {
    throw SampleError("the file has changed since the dataset was opened; open it again");
  }
  return now;
}

}  // namespace stoker::storage
