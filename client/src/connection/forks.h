#pragma once

// A forked child has none of its parent's threads, may not use its GPU, and must not keep its
// sockets open, or the daemon would miss the parent's death.

#include <cstdint>
#include <memory>
#include <mutex>

#include "common/descriptor.h"

namespace stoker {

/// Notes when an object was made, to tell later what forks have happened since.
class ForkMark {
 public:
  ForkMark();

  /// This process is a child of the one that made the mark.
  bool is_inherited() const;
  /// A child may hold what this process held at the mark.
  bool has_forked() const;

 private:
  std::uint64_t generation_;
  std::uint64_t forks_;
};

/// A descriptor that a forked child closes at once.
class UninheritedDescriptor {
 public:
  explicit UninheritedDescriptor(Descriptor descriptor);
  UninheritedDescriptor(const UninheritedDescriptor&) = delete;
  UninheritedDescriptor& operator=(const UninheritedDescriptor&) = delete;
  ~UninheritedDescriptor();

  int get() const { return fd_; }

 private:
  int fd_;
  ForkMark mark_;
};

/// fork() waits for this mutex, so a child never inherits it locked, nor what it guards half
/// changed. All share it: hold it briefly, and call nothing else in this header meanwhile.
std::mutex& fork_safe_mutex();

/// For an object that cannot be destroyed, since a thread or the GPU may still use it.
void keep_for_ever(const void* object);

/// Makes an object that a forked child abandons instead of destroying.
template <class Object, class... Args>
std::shared_ptr<Object> make_uninherited(Args&&... args) {
  return {new Object(std::forward<Args>(args)...), [mark = ForkMark()](Object* object) {
            if (!mark.is_inherited()) delete object;
          }};
}

}  // namespace stoker
