#include "client/src/staging/lease.h"

#include <sys/eventfd.h>

#include "common/fail.h"

namespace stoker {

Outbox::Outbox()
    : signal_(Descriptor(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd"))) {}

void Outbox::post(proto::ClientMessage message, Descriptor attached) {
  {
    const std::lock_guard lock(mutex_);
    messages_.push_back({std::move(message), std::move(attached)});
  }
  wake();
}

void Outbox::wake() const { eventfd_write(signal_.get(), 1); }

std::vector<Outbox::Entry> Outbox::drain() {
  eventfd_t count = 0;
  eventfd_read(signal_.get(), &count);
  const std::lock_guard lock(mutex_);
  return std::exchange(messages_, {});
}

Lease::Lease(std::uint64_t ticket, std::weak_ptr<Outbox> outbox, std::shared_ptr<MappedRing> ring,
             std::size_t offset_bytes)
    : ticket_(ticket),
      outbox_(std::move(outbox)),
      ring_(std::move(ring)),
      offset_bytes_(offset_bytes) {}

Lease::~Lease() {
  const auto outbox = made_.is_inherited() ? nullptr : outbox_.lock();
  if (!outbox) return;
  proto::ClientMessage message;
  message.mutable_release()->set_ticket(ticket_);
  message.mutable_release()->set_retire(exposed_ && exposed_->has_forked());
  outbox->post(std::move(message));
}

}  // namespace stoker
