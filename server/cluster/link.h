#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace stoker::cluster {

struct Membership {
  int rank = 0;
  int size = 1;
  int host_rank = 0;
  int host_size = 1;
};

/// Travels from where it lies, without a copy into the message. It arrives with a Buffer's slack.
struct Attachment {
  std::shared_ptr<const void> keeper;
  std::span<const std::uint8_t> bytes;
};

/// Messages between the daemons of a job, in order for each pair. No call blocks but construction,
/// which is collective. One thread makes all calls, and destroys the link after its further
/// channels.
class Link {
 public:
  struct Message {
    int peer = 0;
    std::string bytes;
    std::vector<Attachment> attachments;
    /// It reaches its peer even if both leave at once.
    bool is_confirmed = false;
  };

  virtual ~Link() = default;

  virtual Membership membership() const = 0;
  /// By rank.
  virtual std::vector<std::string> hosts() const = 0;
  /// Links between the same daemons, each for another thread. All daemons have equally many.
  virtual std::vector<std::unique_ptr<Link>> take_further_channels() = 0;
  virtual void send(Message message) = 0;
  /// Moves transfers along, and adds what has arrived. Tells whether anything happened.
  virtual bool poll(std::vector<Message>& arrived) = 0;
  virtual bool is_transferring() const = 0;
  /// Call after the last send, between polls, until it is true: then all daemons have sent their
  /// last, and the link may be destroyed.
  virtual bool try_to_leave() = 0;
};

}  // namespace stoker::cluster
