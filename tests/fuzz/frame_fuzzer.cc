// An input passes through a socket as a client's frames. Transforms that validate are applied to a
// small image, and must give the shape that was promised.

#include <sys/socket.h>

#include <cstdlib>

#include "common/channel.h"
#include "proto/protocol.pb.h"
#include "server/augment/augmenter.h"
#include "server/dataset/given.h"
#include "server/dataset/snapshot.h"
#include "stoker/error.h"

namespace stoker {
namespace {

void transform(const Transforms& transforms) {
  constexpr Shape kShape{13, 9, 3};
  const Shape promised = validate(transforms, kShape);
  Buffer pixels;
  std::memset(pixels.resize(kShape.size_bytes()), 0x5a, kShape.size_bytes());
  MemoryReader reader(packed_view(pixels.data(), kShape));
  Canvas canvas;
  canvas.begin(reader);
  Random random(0, 0, 0, 0);
  for (const proto::Transform& step : transforms) {
    Transforms one;
    *one.Add() = step;
    Augmenter(canvas, random, 0).apply(one);
    if (canvas.shape().pixels() > 1 << 16) return;
  }
  if (promised.width != 0 && canvas.view().shape != promised) std::abort();
}

void handle(const proto::ClientMessage& message) {
  transform(message.open().pipeline().transforms());
  if (const proto::Describe& request = message.describe(); request.has_snapshot()) {
    restore_snapshot(request.dataset(), request.fingerprint(), request.snapshot());
  }
  if (!message.describe().has_content()) return;
  const auto dataset =
      assemble("given", message.describe().content(),
               [](const auto&) -> std::shared_ptr<Dataset> { throw ConfigError(""); });
  dataset->read_record(dataset->size() - 1);
  dataset->path(0);
}

}  // namespace
}  // namespace stoker

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace stoker;
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) std::abort();
  const Descriptor reading(ends[0]);
  if (send(Descriptor(ends[1]).get(), data, size, MSG_DONTWAIT) < 0) return -1;
  try {
    Channel channel(reading.get());
    proto::ClientMessage message;
    while (channel.fill()) {
      while (channel.take(message)) handle(message);
    }
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
