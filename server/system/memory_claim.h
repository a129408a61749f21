#pragma once

// Under a cgroup's limit no allocation fails: the kernel kills some process of the job when the
// memory is touched. So the daemon asks before it takes much.

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "common/descriptor.h"
#include "stoker/error.h"

namespace stoker::system {

class OutOfMemory : public ServiceError {
 public:
  using ServiceError::ServiceError;
};

/// While one lives, the kernel kills this process before any trainer if memory runs out.
class FirstToBeKilled {
 public:
  FirstToBeKilled();
  FirstToBeKilled(const FirstToBeKilled&) = delete;
  FirstToBeKilled& operator=(const FirstToBeKilled&) = delete;
  ~FirstToBeKilled();
};

/// Makes room for memory that the caller will touch while this lives. Where memory is scarce, the
/// claims of all this user's daemons take turns, so a thread must not hold two.
class MemoryClaim {
 public:
  /// Less than this is not worth a claim.
  static constexpr std::size_t kLargeBytes = std::size_t{16} << 20;

  /// For the error's message.
  struct Purpose {
    const char* subject;
    const char* remedy;
    /// A node's ranks all ask for it at the same moment.
    bool is_concerted;
  };
  static constexpr Purpose kForSample{"it", "shrink or remove it", false};

  /// Names what frees so many bytes of this daemon's cache. Call before any thread claims.
  static void set_reclaimer(std::function<void(std::size_t)> reclaim);

  /// Caches give way, those of other daemons too. Throws OutOfMemory if that is not enough.
  MemoryClaim(std::size_t size_bytes, Purpose purpose);
  MemoryClaim(const MemoryClaim&) = delete;
  MemoryClaim& operator=(const MemoryClaim&) = delete;
  ~MemoryClaim();

  /// Null unless memory is scarce. Then the caller must touch it before the claim ends, and keep
  /// this for as long as the memory, so that other claims wait for that.
  std::shared_ptr<void> hold() const;

 private:
  std::size_t size_bytes_;
  std::size_t pending_bytes_ = 0;
  Descriptor turn_;
  std::optional<FirstToBeKilled> first_to_be_killed_;
};

}  // namespace stoker::system
