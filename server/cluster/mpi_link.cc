// Built as a module of its own, so that stokerd runs where there is no MPI, and a site can build
// this one file against its own. An MPI error ends the job, which is MPI's default.
//
// A message is an envelope, which ends with its attachments' sizes and their number, and then one
// MPI message for each attachment. MPI keeps the order within a tag, so they need no names.

#include <mpi.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <stdexcept>
#include <utility>

#include "server/cluster/link.h"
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

/// Open MPI would abort the process.
void refuse_open_mpi_without_pmix() {
  if (std::string_view(stoker_mpi_library()).starts_with("Open MPI") &&
      (std::getenv("PMI_RANK") != nullptr || std::getenv("PALS_RANKID") != nullptr) &&
      std::getenv("PMIX_RANK") == nullptr) {
    throw std::runtime_error("Open MPI cannot start from PMI-2 or Cray's PMI");
  }
}

struct Transfer {
  Link::Message message;
  std::vector<MPI_Request> requests;
  /// The requests before this one are complete.
  std::size_t next = 0;
  bool is_opened = false;

  /// Sets `moved` if any part has ended since the last call.
  bool is_complete(bool& moved) {
    for (int complete = 0; next < requests.size(); ++next, moved = true) {
      MPI_Test(&requests[next], &complete, MPI_STATUS_IGNORE);
      if (complete == 0) return false;
    }
    return true;
  }
};

/// By peer, so that one which is slow holds up no other.
using Queues = std::map<int, std::list<Transfer>>;

class MpiLink final : public Link {
 public:
  explicit MpiLink(int channels) {
    refuse_open_mpi_without_pmix();
    int granted = MPI_THREAD_SINGLE;
    MPI_Init_thread(nullptr, nullptr, channels > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED,
                    &granted);
    if (granted < MPI_THREAD_FUNNELED) {
      MPI_Finalize();
      throw std::runtime_error("this MPI library does not allow threads (MPI_THREAD_FUNNELED)");
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &membership_.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &membership_.size);
    MPI_Comm host = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &membership_.host_rank);
    MPI_Comm_size(host, &membership_.host_size);
    MPI_Comm_free(&host);
    HostName own{};
    gethostname(own.data(), own.size() - 1);
    hosts_.resize(membership_.size);
    MPI_Allgather(own.data(), own.size(), MPI_CHAR, hosts_.data(), own.size(), MPI_CHAR,
                  MPI_COMM_WORLD);
    if (granted < MPI_THREAD_MULTIPLE) channels = 1;
    MPI_Allreduce(MPI_IN_PLACE, &channels, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    while (--channels > 0) further_channels_.push_back(std::make_unique<MpiLink>(membership_));
  }
  /// A further channel.
  explicit MpiLink(const Membership& membership) : membership_(membership) {
    MPI_Comm_dup(MPI_COMM_WORLD, &channel_);
  }
  ~MpiLink() override {
    if (channel_ == MPI_COMM_WORLD) MPI_Finalize();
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
      const auto call = transfer.message.is_confirmed ? MPI_Issend : MPI_Isend;
      call(data, checked_count(size_bytes), MPI_BYTE, peer, tag, channel_,
           &transfer.requests.emplace_back());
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
        if (!transfer.is_complete(moved)) break;
        open_envelope(transfer);
      }
      while (!queue.empty() && queue.front().is_opened && queue.front().is_complete(moved)) {
        arrived.push_back(std::move(queue.front().message));
        queue.pop_front();
      }
    }
    for (auto& [peer, queue] : sending_) {
      while (!queue.empty() && queue.front().is_complete(moved)) queue.pop_front();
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
    if (!std::exchange(is_leaving_, true)) MPI_Ibarrier(channel_, &farewell_);
    int complete = 0;
    MPI_Test(&farewell_, &complete, MPI_STATUS_IGNORE);
    return complete != 0 && receiving_.empty();
  }

 private:
  bool begin_receiving() {
    int found = 0;
    MPI_Message handle = MPI_MESSAGE_NULL;
    MPI_Status status;
    MPI_Improbe(MPI_ANY_SOURCE, kEnvelopeTag, channel_, &found, &handle, &status);
    if (found == 0) return false;
    int size_bytes = 0;
    MPI_Get_count(&status, MPI_BYTE, &size_bytes);
    Transfer& transfer = receiving_[status.MPI_SOURCE].emplace_back(
        Transfer{{status.MPI_SOURCE, std::string(size_bytes, '\0')}});
    MPI_Imrecv(transfer.message.bytes.data(), size_bytes, MPI_BYTE, &handle,
               &transfer.requests.emplace_back());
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
      MPI_Irecv(data, size_bytes, MPI_BYTE, message.peer, kAttachmentTag, channel_,
                &transfer.requests.emplace_back());
    }
  }

  using HostName = std::array<char, HOST_NAME_MAX + 1>;

  MPI_Comm channel_ = MPI_COMM_WORLD;
  std::vector<std::unique_ptr<Link>> further_channels_;
  ReceiveBuffers buffers_;
  Membership membership_;
  std::vector<HostName> hosts_;
  Queues sending_;
  Queues receiving_;
  bool is_leaving_ = false;
  MPI_Request farewell_ = MPI_REQUEST_NULL;
};

}  // namespace

const char* stoker_mpi_library() {
  static std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> version{};
  int length = 0;
  MPI_Get_library_version(version.data(), &length);
  return version.data();
}

Link* stoker_open_mpi_channels(int channels) { return new MpiLink(channels); }

}  // namespace stoker::cluster
