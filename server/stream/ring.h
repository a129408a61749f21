#pragma once

#include <memory>
#include <vector>

#include "common/descriptor.h"
#include "common/mapping.h"

namespace stoker::stream {

class Ring;

/// A slot is free again when its last holder lets go: the job that fills it, then the trainer's
/// ticket. It keeps its ring alive.
struct Slot {
  std::shared_ptr<const Ring> ring;
  std::size_t offset_bytes = 0;
  std::uint8_t* data = nullptr;
};

/// Shared memory for one stream. It has no name, so it ends with the last process that maps it.
class Ring : public std::enable_shared_from_this<Ring> {
 public:
  /// Takes every page now, so that no later write can fail. Slow; throws ServiceError.
  /// There must also be room for what each slot's batch keeps aside while it is made.
  Ring(int slots, std::size_t slot_bytes, std::size_t aside_bytes);

  std::size_t slot_bytes() const { return slot_bytes_; }
  std::size_t size_bytes() const { return mapping_.size_bytes(); }
  Descriptor share() const;
  /// Null if all are held. Call from one thread; holders may let go on any.
  std::shared_ptr<const Slot> take_slot();

 private:
  std::size_t slot_bytes_;
  Descriptor memory_;
  Mapping mapping_;
  std::vector<std::weak_ptr<const Slot>> slots_;
};

}  // namespace stoker::stream
