#include "common/channel.h"

#include <google/protobuf/message_lite.h>
#include <sys/socket.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "common/fail.h"

namespace stoker {
namespace {

static_assert(std::endian::native == std::endian::little);
using Length = std::uint32_t;

constexpr std::size_t kMaxWaitingDescriptors = 64;
constexpr std::size_t kLargeFrameBytes = 16 << 20;

/// A message header with room for one descriptor.
struct SocketMessage {
  SocketMessage(char* data, std::size_t size_bytes) : part{data, size_bytes} {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  iovec part;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

void Channel::queue(const google::protobuf::MessageLite& message, Descriptor attached) {
  const std::size_t size_bytes = message.ByteSizeLong();
  if (size_bytes > kMaxFrameBytes) {
    fail<ConfigError>("cannot send a frame of {} bytes: the limit is {}", size_bytes,
                      kMaxFrameBytes);
  }
  const auto length = static_cast<Length>(size_bytes);
  std::string bytes(reinterpret_cast<const char*>(&length), sizeof length);
  message.AppendToString(&bytes);
  unsent_.push_back({std::move(bytes), std::move(attached)});
}

bool Channel::flush() {
  while (!unsent_.empty()) {
    Frame& frame = unsent_.front();
    SocketMessage socket_message(&frame.bytes[frame.sent_bytes],
                                 frame.bytes.size() - frame.sent_bytes);
    if (frame.attached && frame.sent_bytes == 0) {
      cmsghdr* control = CMSG_FIRSTHDR(&socket_message.header);
      control->cmsg_level = SOL_SOCKET;
      control->cmsg_type = SCM_RIGHTS;
      control->cmsg_len = CMSG_LEN(sizeof(int));
      const int fd = frame.attached.get();
      std::memcpy(CMSG_DATA(control), &fd, sizeof fd);
    } else {
      socket_message.header.msg_controllen = 0;
    }
    const ssize_t sent = sendmsg(socket_, &socket_message.header, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0) return would_block();
    frame.sent_bytes += sent;
    if (frame.sent_bytes == frame.bytes.size()) unsent_.pop_front();
  }
  return true;
}

bool Channel::fill() {
  received_.erase(0, std::exchange(taken_bytes_, 0));
  if (received_.empty()) received_.shrink_to_fit();

  std::array<char, 65536> chunk;
  SocketMessage socket_message(chunk.data(), chunk.size());
  // A plain read would silently discard a passed descriptor.
  const ssize_t got = recvmsg(socket_, &socket_message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (got < 0) return would_block();
  if (const cmsghdr* control = CMSG_FIRSTHDR(&socket_message.header)) {
    for (std::size_t at = 0; CMSG_LEN(at) < control->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(control) + at, sizeof fd);
      descriptors_.emplace_back(fd);
    }
  }
  if ((socket_message.header.msg_flags & MSG_CTRUNC) != 0) {
    throw ServiceError("cannot receive a descriptor: too many open files; raise `ulimit -n`");
  }
  if (descriptors_.size() > kMaxWaitingDescriptors) {
    throw ServiceError("malformed frame: descriptors were sent that no message explains");
  }
  received_.append(chunk.data(), got);
  return got > 0;
}

bool Channel::take(google::protobuf::MessageLite& message, std::size_t limit_bytes) {
  const std::string_view rest = std::string_view(received_).substr(taken_bytes_);
  Length length = 0;
  if (rest.size() < sizeof length) return false;
  std::memcpy(&length, rest.data(), sizeof length);
  if (length > limit_bytes) {
    fail<ServiceError>("malformed frame: its length of {} bytes is over the limit of {}", length,
                       limit_bytes);
  }
  if (rest.size() - sizeof length < length) return false;
  if (!message.ParseFromArray(rest.data() + sizeof length, static_cast<int>(length))) {
    fail<ServiceError>("malformed frame: its {} bytes are not a Stoker message", length);
  }
  taken_bytes_ += sizeof length + length;
  // A large message may be worked on for long before the next fill().
  if (length > kLargeFrameBytes)
    std::string(received_, std::exchange(taken_bytes_, 0)).swap(received_);
  return true;
}

Descriptor Channel::take_descriptor() {
  if (descriptors_.empty()) throw ServiceError("malformed frame: its descriptor is missing");
  Descriptor descriptor = std::move(descriptors_.front());
  descriptors_.pop_front();
  return descriptor;
}

}  // namespace stoker
