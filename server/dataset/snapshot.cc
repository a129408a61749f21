#include "server/dataset/snapshot.h"

#include <zstd.h>

#include <atomic>
#include <limits>

#include "common/channel.h"
#include "common/fail.h"
#include "server/dataset/image_folder.h"
#include "server/dataset/parallel_for.h"
#include "server/dataset/segmentation_folder.h"

namespace stoker::dataset {
namespace {

[[noreturn]] void fail_on_snapshot() {
  throw ConfigError("the snapshot of the dataset's files is damaged; open the dataset again");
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

void merge_frame(const std::string& frame, google::protobuf::MessageLite& message) {
  const auto size_bytes = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size_bytes > std::numeric_limits<int>::max()) fail_on_snapshot();
  Buffer plain;
  const std::size_t made_bytes =
      ZSTD_decompress(plain.resize(size_bytes), size_bytes, frame.data(), frame.size());
  google::protobuf::io::CodedInputStream input(plain.data(), static_cast<int>(size_bytes));
  if (made_bytes != size_bytes || !message.MergeFromCodedStream(&input)) fail_on_snapshot();
}

std::shared_ptr<const Dataset> restore(const proto::Dataset& spec,
                                       const proto::Snapshot& snapshot) {
  if (spec.has_image_folder()) {
    ClassScans classes;
    for (const std::string& frame : snapshot.frames()) merge_frame(frame, *classes.Add());
    return std::make_shared<ImageFolder>(spec.image_folder().root(), to_tree(std::move(classes)));
  }
  proto::Listing listing;
  for (const std::string& frame : snapshot.frames()) merge_frame(frame, listing);
  if (spec.has_segmentation_folder()) {
    return segmentation_folder_of(std::move(listing), spec.segmentation_folder().masks());
  }
  const std::string name = spec.has_image_list() ? spec.image_list().file() : listing.root();
  return std::make_shared<FileList>(name, std::move(listing));
}

}  // namespace

proto::Snapshot take_snapshot(const Dataset& dataset) {
  // The first batch waits for this, so several threads compress, a bounded amount at a time.
  constexpr std::size_t kPendingBytes = 4 << 20;
  proto::Snapshot snapshot;
  auto& frames = *snapshot.mutable_frames();
  int compressed = 0;
  std::size_t pending_bytes = 0;
  std::atomic<bool> is_whole = true;
  const auto compress_pending = [&] {
    parallel_for(frames.size() - compressed, [&](std::size_t i) {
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
