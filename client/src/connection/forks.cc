#include "client/src/connection/forks.h"

#include <pthread.h>

#include <atomic>
#include <mutex>
#include <set>

namespace stoker {
namespace {

struct Process {
  std::atomic<std::uint64_t> generation = 0;
  std::atomic<std::uint64_t> forks = 0;
  std::mutex mutex;
  /// Guarded by mutex.
  std::set<int> uninherited;
  std::set<const void*> kept;
};

/// Never destroyed, since batches may be dropped while the program exits.
Process& process() {
  static Process* const instance = [] {
    pthread_atfork(
        [] {
          process().mutex.lock();
          ++process().forks;
        },
        [] { process().mutex.unlock(); },
        [] {
          ++process().generation;
          for (const int fd : process().uninherited) close(fd);
          process().uninherited.clear();
          process().mutex.unlock();
        });
    return new Process;
  }();
  return *instance;
}

}  // namespace

std::mutex& fork_safe_mutex() { return process().mutex; }

void keep_for_ever(const void* object) {
  const std::lock_guard lock(process().mutex);
  process().kept.insert(object);
}

ForkMark::ForkMark() : generation_(process().generation), forks_(process().forks) {}

bool ForkMark::is_inherited() const { return generation_ != process().generation; }

bool ForkMark::has_forked() const { return forks_ != process().forks; }

UninheritedDescriptor::UninheritedDescriptor(Descriptor descriptor) : fd_(descriptor.release()) {
  const std::lock_guard lock(process().mutex);
  process().uninherited.insert(fd_);
}

UninheritedDescriptor::~UninheritedDescriptor() {
  if (mark_.is_inherited()) return;
  const std::lock_guard lock(process().mutex);
  process().uninherited.erase(fd_);
  close(fd_);
}

}  // namespace stoker
