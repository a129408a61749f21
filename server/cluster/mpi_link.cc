// A message is an envelope, which ends with its attachments' sizes and their number, and then one
// MPI message for each attachment. MPI keeps the order within a tag, so they need no names.

#include "server/cluster/mpi_link.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <cstring>
#include <list>
#include <map>
#include <stdexcept>
#include <thread>
#include <utility>

#include "common/mpi_calls.h"
#include "server/cluster/receive_buffers.h"

namespace stoker::cluster {
namespace {

constexpr int kEnvelopeTag = 1;
constexpr int kAttachmentTag = 2;

int checked_count(std::size_t count) {
  if (count > INT_MAX) throw std::length_error("an MPI message is over 2 GiB");
  return static_cast<int>(count);
}

void push_count(std::string& bytes, std::size_t count) {
  const int value = checked_count(count);
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

int pop_count(std::string& bytes) {
  int value = 0;
  std::memcpy(&value, &bytes[bytes.size() - sizeof value], sizeof value);
  bytes.resize(bytes.size() - sizeof value);
  return value;
}

struct Transfer {
  Link::Message message;
  std::vector<MpiHandle> requests;
  /// The requests before this one are complete.
  std::size_t next = 0;
  bool is_opened = false;
};

/// By peer, so that one which is slow holds up no other.
using Queues = std::map<int, std::list<Transfer>>;

class MpiLink final : public Link {
 public:
  MpiLink(const MpiCalls& mpi, int channels) : mpi_(mpi), is_first_(true) {
    const MpiThreads granted = mpi.init(channels > 1 ? kMpiMultiple : kMpiFunneled);
    if (granted == kMpiSingle) {
      mpi.finalize();
      throw std::runtime_error("this MPI library does not allow threads (MPI_THREAD_FUNNELED)");
    }
    channel_ = mpi.world();
    const MpiPlace place = mpi.place();
    membership_ = {place.rank, place.size, place.host_rank, place.host_size};
    HostName own{};
    gethostname(own.data(), own.size() - 1);
    hosts_.resize(membership_.size);
    mpi.gather(own.data(), hosts_.data(), own.size());
    channels = mpi.minimum(granted == kMpiMultiple ? channels : 1);
    while (--channels > 0) further_channels_.push_back(std::make_unique<MpiLink>(mpi, membership_));
  }
  /// A further channel.
  MpiLink(const MpiCalls& mpi, const Membership& membership)
      : mpi_(mpi), channel_(mpi.new_channel()), membership_(membership) {}
  ~MpiLink() override {
    if (!is_first_) return;
    // MPICH over UCX's TCP hangs if one rank finalizes while another still polls.
    mpi_.minimum(0);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    mpi_.finalize();
  }

  std::vector<std::unique_ptr<Link>> take_further_channels() override {
    return std::move(further_channels_);
  }

  Membership membership() const override { return membership_; }

  std::vector<std::string> hosts() const override {
    std::vector<std::string> names;
    names.reserve(hosts_.size());
    for (const HostName& name : hosts_) names.emplace_back(name.data());
    return names;
  }

  void send(Message message) override {
    const int peer = message.peer;
    Transfer& transfer = sending_[peer].emplace_back(Transfer{std::move(message)});
    std::string& envelope = transfer.message.bytes;
    const std::vector<Attachment>& attachments = transfer.message.attachments;
    for (auto it = attachments.rbegin(); it != attachments.rend(); ++it) {
      push_count(envelope, it->bytes.size());
    }
    push_count(envelope, attachments.size());
    const auto start = [&](const void* data, std::size_t size_bytes, int tag) {
      transfer.requests.push_back(mpi_.send(channel_, peer, tag, data, checked_count(size_bytes),
                                            transfer.message.is_confirmed));
    };
    start(envelope.data(), envelope.size(), kEnvelopeTag);
    for (const Attachment& part : attachments) {
      start(part.bytes.data(), part.bytes.size(), kAttachmentTag);
    }
  }

  bool poll(std::vector<Message>& arrived) override {
    bool moved = false;
    // A probe that finds nothing may still have brought something in.
    while (begin_receiving() || begin_receiving()) moved = true;
    for (auto& [peer, queue] : receiving_) {
      for (Transfer& transfer : queue) {
        if (transfer.is_opened) continue;
        if (!is_complete(transfer, moved)) break;
        open_envelope(transfer);
      }
      while (!queue.empty() && queue.front().is_opened && is_complete(queue.front(), moved)) {
        arrived.push_back(std::move(queue.front().message));
        queue.pop_front();
      }
    }
    for (auto& [peer, queue] : sending_) {
      while (!queue.empty() && is_complete(queue.front(), moved)) queue.pop_front();
    }
    for (Queues* queues : {&receiving_, &sending_}) {
      std::erase_if(*queues, [](const auto& entry) { return entry.second.empty(); });
    }
    if (!moved) buffers_.tidy();
    return moved;
  }

  bool is_transferring() const override { return !sending_.empty() || !receiving_.empty(); }

  bool try_to_leave() override {
    if (!sending_.empty()) return false;
    if (!farewell_) farewell_ = mpi_.barrier(channel_);
    return mpi_.test(&*farewell_) && receiving_.empty();
  }

 private:
  /// Sets `moved` if any part has ended since the last call.
  bool is_complete(Transfer& transfer, bool& moved) const {
    for (; transfer.next < transfer.requests.size(); ++transfer.next, moved = true) {
      if (!mpi_.test(&transfer.requests[transfer.next])) return false;
    }
    return true;
  }

  bool begin_receiving() {
    MpiArrival arrival{};
    if (!mpi_.probe(channel_, kEnvelopeTag, &arrival)) return false;
    Transfer& transfer = receiving_[arrival.peer].emplace_back(
        Transfer{{arrival.peer, std::string(arrival.size_bytes, '\0')}});
    transfer.requests.push_back(mpi_.receive_probed(&arrival, transfer.message.bytes.data()));
    return true;
  }

  void open_envelope(Transfer& transfer) {
    Message& message = transfer.message;
    transfer.is_opened = true;
    message.attachments.resize(pop_count(message.bytes));
    for (Attachment& part : message.attachments) {
      const int size_bytes = pop_count(message.bytes);
      std::shared_ptr<std::uint8_t> buffer = buffers_.take(size_bytes);
      std::uint8_t* data = buffer.get();
      part = {std::move(buffer), {data, static_cast<std::size_t>(size_bytes)}};
      transfer.requests.push_back(
          mpi_.receive(channel_, message.peer, kAttachmentTag, data, size_bytes));
    }
  }

  using HostName = std::array<char, HOST_NAME_MAX + 1>;

  const MpiCalls& mpi_;
  const bool is_first_ = false;
  MpiHandle channel_{};
  std::vector<std::unique_ptr<Link>> further_channels_;
  ReceiveBuffers buffers_;
  Membership membership_;
  std::vector<HostName> hosts_;
  Queues sending_;
  Queues receiving_;
  std::optional<MpiHandle> farewell_;
};

}  // namespace

std::unique_ptr<Link> open_mpi_link(const MpiCalls& mpi, int channels) {
  return std::make_unique<MpiLink>(mpi, channels);
}

}  // namespace stoker::cluster
