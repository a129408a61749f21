#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "client/src/connection/forks.h"
#include "common/mapping.h"
#include "proto/protocol.pb.h"

namespace stoker {

/// Messages on their way from any thread to the one that owns the socket.
class Outbox {
 public:
  struct Entry {
    proto::ClientMessage message;
    Descriptor attached;
  };

  Outbox();

  void post(proto::ClientMessage message, Descriptor attached = {});
  void wake() const;
  /// Readable after either of those, until drain().
  int signal() const { return signal_.get(); }
  std::vector<Entry> drain();

 private:
  UninheritedDescriptor signal_;
  std::mutex mutex_;
  std::vector<Entry> messages_;
};

struct MappedRing {
  MappedRing(int fd, std::size_t size_bytes) : mapping(std::make_shared<Mapping>(fd, size_bytes)) {}

  std::shared_ptr<const Mapping> mapping;
  /// Its registration with CUDA, which holds the mapping until it has ended.
  std::shared_ptr<void> pin;
};

/// A slot that the daemon will not touch until this is destroyed, on whatever thread. The memory
/// stays mapped even if the daemon dies.
class Lease {
 public:
  /// A failed batch has a ticket, but no ring.
  Lease(std::uint64_t ticket, std::weak_ptr<Outbox> outbox, std::shared_ptr<MappedRing> ring,
        std::size_t offset_bytes);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  std::uint8_t* data() const { return ring_->mapping->data() + offset_bytes_; }
  /// The user sees the slot from now on, and so may any child that they fork.
  void expose() { exposed_.emplace(); }

 private:
  std::uint64_t ticket_;
  std::weak_ptr<Outbox> outbox_;
  std::shared_ptr<MappedRing> ring_;
  std::size_t offset_bytes_;
  ForkMark made_;
  std::optional<ForkMark> exposed_;
};

}  // namespace stoker
