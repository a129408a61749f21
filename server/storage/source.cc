#include "server/storage/source.h"

#include <xxhash.h>

#include <filesystem>

#include "common/fail.h"
#include "common/location.h"
#include "proto/program.pb.h"
#include "server/storage/call_timer.h"
#include "server/storage/merged_read.h"

namespace stoker::storage {
namespace {

std::uint64_t mixed_with(std::uint64_t seed, const std::optional<Range>& range) {
  return range ? XXH3_64bits_withSeed(&*range, sizeof *range, seed) : seed;
}

Status status_for(const Source& source, Status status) {
  if (source.identity && status.kind == Kind::kFile && status.identity != *source.identity) {
    throw SampleError("the file has changed since it was opened");
  }
  // Keys may collide, so sources of one file must not share a version.
  if (status.version != kNoVersion) status.version = mixed_with(status.version, source.range) | 1;
  return status;
}

}  // namespace

void check_file_limit(std::size_t size_bytes) {
  if (size_bytes > kMaxFileBytes) {
    fail<SampleError>("its {} bytes are over the limit of {}", size_bytes, kMaxFileBytes);
  }
}

Source Source::range_of(std::shared_ptr<const LargeFile> file, Range range) {
  return {file->path(), range, file->status().identity, std::move(file)};
}

Source Source::slice_of(std::shared_ptr<const LargeFile> file, Range range) {
  // Only a block at the edge of such a stripe is needed by two owners.
  constexpr std::int64_t kStripeBytes = 64 * kBlockBytes;
  Source source = range_of(std::move(file), range);
  source.is_slice = range.size_bytes < kBlockBytes;
  source.placement = XXH3_64bits(source.location.data(), source.location.size()) / 2 +
                     range.offset_bytes / kStripeBytes;
  return source;
}

std::uint64_t Source::key() const {
  if (content) return XXH3_64bits(content->data(), content->size());
  const auto key_of = [&](const std::string& path) {
    return mixed_with(XXH3_64bits(path.data(), path.size()), range);
  };
  // Behind a link, ".." may lead elsewhere, but that file then has another version.
  const bool is_plain = is_url(location) || (location.find("/.") == std::string::npos &&
                                             location.find("//") == std::string::npos);
  return is_plain ? key_of(location) : key_of(std::filesystem::path(location).lexically_normal());
}

Status Source::status() const {
  if (content) {
    return {Kind::kFile,
            {std::ssize(*content)},
            XXH3_64bits_withSeed(content->data(), content->size(), 1) | 1};
  }
  Status status = file ? file->status() : status_of(location);
  if (file) status.version = file->version();
  return status_for(*this, status);
}

FileContent Source::read(Buffer* spare) const {
  FileContent result;
  const auto make_room = [&](std::size_t size_bytes) {
    check_file_limit(result.size_bytes = size_bytes);
    if (spare != nullptr && size_bytes >= FileContent::kLargeBytes)
      std::swap(result.buffer, *spare);
    return result.buffer.resize(size_bytes);
  };
  if (content || file) {
    result.status = status();
    if (content) std::ranges::copy(*content, make_room(content->size()));
    if (merged) {
      std::ranges::copy(merged->bytes_of(*range), make_room(range->size_bytes));
    } else if (file) {
      file->read(range->offset_bytes, range->size_bytes, make_room(range->size_bytes));
    }
    return result;
  }
  const CallTimer timer(location);
  const Storage& storage = storage_for(location);
  if (const auto whole = range ? std::nullopt : storage.read_whole(location, std::ref(make_room))) {
    result.status = status_for(*this, *whole);
    return result;
  }
  const auto opened = storage.open(location);
  result.status = status_for(*this, opened->status());
  if (result.status.kind != Kind::kFile) throw SampleError("it is not a regular file");
  const auto [offset_bytes, size_bytes] =
      range.value_or(Range{0, static_cast<std::size_t>(result.status.identity.size_bytes)});
  result.size_bytes = opened->read(offset_bytes, {make_room(size_bytes), size_bytes});
  if (range && result.size_bytes < size_bytes) throw SampleError("the file ends within its range");
  return result;
}

Source from_proto(const proto::Source& message, Bytes attached) {
  constexpr std::int64_t kMaxOffsetBytes = std::int64_t{1} << 62;
  Source source{message.location()};
  if (message.is_attached()) {
    if (message.offset_bytes() < 0 || message.size_bytes() < 0 ||
        message.offset_bytes() > std::ssize(attached) - message.size_bytes()) {
      throw ConfigError("a source's range does not lie within the attached memory");
    }
    source.content = attached.subspan(message.offset_bytes(), message.size_bytes());
    return source;
  }
  if (message.has_content()) {
    if (message.has_size_bytes() || message.offset_bytes() != 0 || message.has_identity()) {
      throw ConfigError("a source with content takes no range and no identity");
    }
    source.content = bytes_of(message.content());
    return source;
  }
  if (is_url(source.location)) check_url(source.location);
  if (!is_location(source.location) || source.location.find('\0') != std::string::npos) {
    fail<ConfigError>("a source's location is '{}', but must be an absolute path or a URL",
                      source.location.c_str());
  }
  if (message.offset_bytes() < 0 || message.size_bytes() < 0 ||
      message.offset_bytes() > (message.has_size_bytes() ? kMaxOffsetBytes : 0)) {
    fail<ConfigError>("the range of {} needs an offset and a size that are not negative",
                      source.location);
  }
  if (message.has_size_bytes()) {
    source.range = {message.offset_bytes(), static_cast<std::size_t>(message.size_bytes())};
  }
  if (const auto& known = message.identity(); message.has_identity()) {
    source.identity = {known.size_bytes(), known.inode(), known.modified_nanoseconds()};
  }
  return source;
}

void to_proto(const Source& source, proto::Source& message) {
  message.set_location(source.location);
  if (source.range) {
    message.set_offset_bytes(source.range->offset_bytes);
    message.set_size_bytes(static_cast<std::int64_t>(source.range->size_bytes));
  }
  if (source.identity) {
    message.mutable_identity()->set_size_bytes(source.identity->size_bytes);
    message.mutable_identity()->set_inode(source.identity->inode);
    message.mutable_identity()->set_modified_nanoseconds(source.identity->modified_nanoseconds);
  }
}

}  // namespace stoker::storage
