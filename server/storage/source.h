#pragma once

#include <optional>
#include <string>

#include "server/image/buffer.h"
#include "server/image/image.h"
#include "server/storage/large_file.h"

namespace stoker::proto {
class Source;
}

namespace stoker::storage {

inline constexpr std::size_t kMaxFileBytes = std::size_t{1} << 30;

/// Slices that are shorter than this are cached in aligned blocks of this size.
inline constexpr std::size_t kBlockBytes = std::size_t{64} << 10;

/// Throws SampleError for what is too large to be read whole.
void check_file_limit(std::size_t size_bytes);

struct Range {
  std::int64_t offset_bytes = 0;
  std::size_t size_bytes = 0;
};

struct FileContent {
  /// From here on, malloc gets fresh pages from the system each time.
  static constexpr std::size_t kLargeBytes = std::size_t{1} << 20;

  Buffer buffer;
  std::size_t size_bytes = 0;
  /// As Source::status() gives it.
  Status status;

  Bytes bytes() const { return {buffer.data(), size_bytes}; }
};

class MergedRead;

/// The bytes of one image, mask, caption or row: a file, a range of one, or what a client has
/// handed over. The calls that ask storage throw SampleError with the cause but no location.
struct Source {
  std::string location;
  std::optional<Range> range;
  /// The file that the source belongs to, if it must be that one.
  std::optional<Identity> identity;
  /// For a range: the open file, which spares asking storage for the status.
  std::shared_ptr<const LargeFile> file;
  /// Owned by someone else. The location is then only a name.
  std::optional<Bytes> content;
  /// Sources with the same number have the same owner among the daemons. Default: the key.
  std::optional<std::uint64_t> placement;
  /// It is one of many short ranges that lie back to back, and so is kept with its neighbours.
  bool is_slice = false;
  /// Set if it is to be read in one request with others.
  std::shared_ptr<MergedRead> merged;

  static Source range_of(std::shared_ptr<const LargeFile> file, Range range);
  /// A row of an array, or a window of tokens.
  static Source slice_of(std::shared_ptr<const LargeFile> file, Range range);

  /// The same on all nodes and for all datasets, whatever the version.
  std::uint64_t key() const;
  /// Of the file, but with a version that is this source's own.
  Status status() const;
  /// Reuses the memory of `spare` for a file of FileContent::kLargeBytes or more.
  FileContent read(Buffer* spare = nullptr) const;
};

/// It refers to the message's content, or to the attached bytes. Throws ConfigError if the message
/// makes no sense.
Source from_proto(const proto::Source& message, Bytes attached = {});
/// Without the content.
void to_proto(const Source& source, proto::Source& message);

}  // namespace stoker::storage
