#include "server/stream/ring.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "common/fail.h"
#include "common/ring_layout.h"
#include "server/system/memory_claim.h"

namespace stoker::stream {
namespace {

constexpr std::size_t kMaxRingBytes = std::size_t{64} << 30;

Descriptor reserve_memory(int slots, std::size_t slot_bytes, std::size_t aside_bytes) {
  if (slot_bytes > kMaxRingBytes / slots) {
    fail<ServiceError>(
        "the ring needs {:.0f} bytes, over the limit of {}; lower batch_size or prefetch_factor",
        static_cast<double>(slot_bytes) * slots, kMaxRingBytes);
  }
  const std::size_t size_bytes = slots * slot_bytes;
  const system::MemoryClaim claim(
      size_bytes + aside_bytes,
      {aside_bytes > 0 ? "the ring, with the rows that wait for it," : "the ring",
       "lower batch_size or prefetch_factor", true});
  Descriptor memory(checked(memfd_create("stoker-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING),
                            "create shared memory"));
  while (fallocate(memory.get(), 0, 0, static_cast<off_t>(size_bytes)) != 0) {
    if (errno == EINTR) continue;
    fail<ServiceError>("cannot reserve {} bytes for the ring: {}", size_bytes, errno_text());
  }
  // A client that shrank it would kill the daemon with SIGBUS. Pinning needs it to stay writable.
  checked(fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL),
          "seal shared memory");
  return memory;
}

}  // namespace

Ring::Ring(int slots, std::size_t slot_bytes, std::size_t aside_bytes)
    : slot_bytes_(round_up(slot_bytes, kSlotAlignment)),
      memory_(reserve_memory(slots, slot_bytes_, slots * aside_bytes)),
      mapping_(memory_.get(), slots * slot_bytes_),
      slots_(slots) {}

Descriptor Ring::share() const {
  return Descriptor(checked(fcntl(memory_.get(), F_DUPFD_CLOEXEC, 0), "pass on the ring"));
}

std::shared_ptr<const Slot> Ring::take_slot() {
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    if (!slots_[i].expired()) continue;
    const std::size_t offset_bytes = i * slot_bytes_;
    auto slot = std::make_shared<const Slot>(
        Slot{shared_from_this(), offset_bytes, mapping_.data() + offset_bytes});
    slots_[i] = slot;
    return slot;
  }
  return nullptr;
}

}  // namespace stoker::stream
