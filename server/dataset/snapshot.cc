#include "server/dataset/snapshot.h"

#include <zstd.h>

#include <atomic>
#include <limits>

#include "common/channel.h"
#include "server/dataset/file_list.h"
#include "server/dataset/image_folder.h"
#include "server/dataset/parallel_for.h"
#include "stoker/error.h"

namespace stoker::dataset {
namespace {

[[noreturn]] void fail_on_snapshot() {
  throw ConfigError(
      "the trainer's copy of the dataset's listing is damaged; open the dataset again");
}

bool compress(std::string& frame) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  const std::size_t bound_bytes = ZSTD_compressBound(frame.size());
  const std::unique_ptr<char[]> packed(new char[bound_bytes]);
  const std::size_t size_bytes =
      ZSTD_compressCCtx(context.get(), packed.get(), bound_bytes, frame.data(), frame.size(), 1);
  if (ZSTD_isError(size_bytes) != 0) return false;
  std::string(packed.get(), size_bytes).swap(frame);
  return true;
}

template <class Message>
Message parse_frame(const std::string& frame) {
  Buffer buffer;
  const std::string_view plain = decompress(frame, buffer);
  Message message;
  if (!message.ParseFromArray(plain.data(), static_cast<int>(plain.size()))) fail_on_snapshot();
  return message;
}

std::shared_ptr<const Dataset> restore(const proto::Dataset& spec,
                                       const proto::Snapshot& snapshot) {
  if (spec.has_image_folder()) {
    ClassScans classes;
    for (const std::string& frame : snapshot.frames())
      *classes.Add() = parse_frame<proto::ClassScan>(frame);
    return std::make_shared<ImageFolder>(spec.image_folder().root(), to_tree(std::move(classes)));
  }
  proto::Listing listing;
  for (const std::string& frame : snapshot.frames())
    append_listing(parse_frame<proto::Listing>(frame), listing);
  const std::string name = spec.has_image_list() ? spec.image_list().file() : listing.root();
  return std::make_shared<FileList>(name, std::move(listing),
                                    spec.has_image_list()
                                        ? spec.image_list().mask_values()
                                        : spec.segmentation_folder().mask_values());
}

}  // namespace

std::string_view decompress(const std::string& frame, Buffer& out) {
  const auto size_bytes = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size_bytes > std::numeric_limits<int>::max() ||
      ZSTD_decompress(out.resize(size_bytes), size_bytes, frame.data(), frame.size()) !=
          size_bytes) {
    fail_on_snapshot();
  }
  return text_of({out.data(), size_bytes});
}

proto::Snapshot take_snapshot(const Dataset& dataset) {
  // The first batch waits for this, so several threads compress, a bounded amount at a time.
  constexpr std::size_t kPendingBytes = 4 << 20;
  proto::Snapshot snapshot;
  auto& frames = *snapshot.mutable_frames();
  int compressed = 0;
  std::size_t pending_bytes = 0;
  std::atomic<bool> is_whole = true;
  const auto compress_pending = [&] {
    parallel_for(frames.size() - compressed, kFileSystemThreads, [&](std::size_t i) {
      if (!compress(frames[compressed + static_cast<int>(i)])) is_whole = false;
    });
    compressed = frames.size();
    pending_bytes = 0;
  };
  dataset.write_listing([&](const google::protobuf::MessageLite& part) {
    std::string& frame = *frames.Add();
    if (!part.SerializeToString(&frame)) is_whole = false;
    if ((pending_bytes += frame.size()) >= kPendingBytes) compress_pending();
  });
  compress_pending();
  if (!is_whole || snapshot.ByteSizeLong() > kMaxFrameBytes / 2) snapshot.Clear();
  return snapshot;
}

std::shared_ptr<const Dataset> restore_snapshot(const proto::Dataset& spec,
                                                std::uint64_t fingerprint,
                                                const proto::Snapshot& snapshot) {
  auto dataset = restore(spec, snapshot);
  if (dataset->fingerprint() != fingerprint) fail_on_snapshot();
  return dataset;
}

}  // namespace stoker::dataset
