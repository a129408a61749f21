#include "server/image/buffer.h"

#include "server/system/memory_claim.h"

namespace stoker::inline image {

void Buffer::allocate(std::size_t size_bytes) {
  constexpr std::size_t kPageBytes = 4096;
  *this = Buffer();
  const system::MemoryClaim claim(size_bytes, system::MemoryClaim::kForSample);
  data_.reset(static_cast<std::uint8_t*>(::operator new(size_bytes + kSlackBytes, kAlignment)));
  capacity_bytes_ = size_bytes;
  scarce_memory_ = claim.hold();
  // Scarce memory must be touched while the claim lasts. Larger pages are just touched repeatedly.
  for (std::size_t at = 0; scarce_memory_ && at < size_bytes; at += kPageBytes) data_.get()[at] = 0;
}

}  // namespace stoker::inline image
