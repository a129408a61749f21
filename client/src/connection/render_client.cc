#include "client/src/connection/render_client.h"

#include "client/src/connection/discovery.h"
#include "client/src/staging/host_memory.h"

namespace stoker {

std::optional<RenderClient::Result> RenderClient::render(proto::CollatedPrograms programs) {
  const auto began = std::chrono::steady_clock::now();
  if (began < retry_at_) return std::nullopt;
  proto::ClientMessage message;
  *message.mutable_render() = request_;
  *message.mutable_render()->mutable_collated() = std::move(programs);
  // Whatever is thrown, the connection is of no more use.
  auto connection = std::move(connection_);
  proto::DaemonMessage reply;
  try {
    if (!connection || connection->is_inherited()) {
      memory_.reset();
      connection = connect_if_listening(daemon_, limit_);
    }
    if (!connection) return std::nullopt;
    reply = connection->ask(message, limit_, "render samples");
    if (const std::size_t size_bytes = reply.fetched().shared_bytes()) {
      memory_ =
          std::make_shared<Mapping>(connection->channel().take_descriptor().get(), size_bytes);
    }
  } catch (const ServiceError&) {
    // A daemon that hangs must not cost each sample a timeout.
    const auto now = std::chrono::steady_clock::now();
    retry_at_ = now + 10 * (now - began);
    return std::nullopt;
  }
  connection_ = std::move(connection);

  const proto::Fetched& fetched = reply.fetched();
  Result result{.failed = {fetched.failed().begin(), fetched.failed().end()},
                .daemon_seconds = fetched.worker_seconds()};
  for (const proto::Array& array : fetched.arrays()) {
    const ArrayLayout layout = from_proto(array);
    // The daemon has had no room for it.
    if (!memory_ || layout.offset_bytes + layout.size_bytes() > memory_->size_bytes()) {
      return std::nullopt;
    }
    result.arrays.push_back(make_array(layout, {memory_, memory_->data() + layout.offset_bytes}));
  }
  return result;
}

}  // namespace stoker
