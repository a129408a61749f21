#include "server/stream/rendered.h"

#include <atomic>
#include <cstring>

#include "server/system/memory_claim.h"

namespace stoker::stream {

void Rendered::keep() {
  // Rows are small and many, so they are claimed together.
  static std::atomic<std::size_t> unclaimed_bytes = 0;
  for (program::Picture& picture : pictures) {
    if (picture.kept) continue;
    const std::size_t size_bytes = picture.image.shape.size_bytes();
    if ((unclaimed_bytes += size_bytes) >= system::MemoryClaim::kLargeBytes) {
      const system::MemoryClaim claim(
          system::MemoryClaim::kLargeBytes,
          {"the rest of the batch", "lower batch_size or prefetch_factor", false});
      unclaimed_bytes = 0;
    }
    const auto buffer = std::make_shared<Buffer>();
    std::memcpy(buffer->resize(size_bytes), picture.image.data, size_bytes);
    picture.image.data = buffer->data();
    picture.kept = buffer;
  }
}

}  // namespace stoker::stream
