// An input passes through a socket as a client's frames. Transforms and programs that validate are
// run on a small image, and must give the shapes that were promised.

#include <sys/socket.h>

#include <cstdlib>
#include <deque>

#include "common/channel.h"
#include "proto/protocol.pb.h"
#include "server/dataset/inline_dataset.h"
#include "server/dataset/snapshot.h"
#include "server/ops/erase_mix.h"
#include "server/ops/operations.h"
#include "server/program/executor.h"
#include "server/transform/program_planner.h"
#include "stoker/error.h"

namespace stoker {
namespace {

constexpr Shape kShape{13, 9, 3};

/// Larger images would only slow the fuzzer down.
bool stays_small(const proto::Chain& chain, Shape shape) {
  for (const proto::Operation& operation : chain.operations()) {
    shape = ops::result_shape(operation, shape);
    if (shape.pixels() > 1 << 16) return false;
  }
  return std::ranges::all_of(chain.branches(),
                             [&](const auto& branch) { return stays_small(branch, shape); });
}

void check_outputs(const proto::Program& plan, const std::vector<program::Output>& promised,
                   const proto::Finish& finish) {
  Buffer pixels;
  std::memset(pixels.resize(kShape.size_bytes()), 0x5a, kShape.size_bytes());
  std::deque<program::SourceImage> images;
  std::vector<program::SourceImage*> inputs;
  for (const proto::Program::Input& input : plan.inputs()) {
    const Shape shape{kShape.width, kShape.height, program::channels_of(input.decoding())};
    if (!stays_small(input.chain(), shape)) return;
    inputs.push_back(&images.emplace_back(PackedImage{pixels.data(), shape}.view()));
  }
  const std::vector<program::Picture> pictures = program::execute(plan, inputs);
  if (pictures.size() != promised.size()) std::abort();
  for (std::size_t i = 0; i < pictures.size(); ++i) {
    const auto& [image, erasure, kept] = pictures[i];
    const Shape& shape = promised[i].shape;
    if (shape.channels != image.shape.channels) std::abort();
    if (shape.width != 0 && shape != image.shape) std::abort();
    if (shape.channels > kMaxChannels) continue;
    Buffer scratch;
    Buffer out;
    ops::finish_erased_mixed(image, {erasure}, image, erasure,
                             make_finishing(finish, shape.channels), scratch,
                             out.resize(sizeof(float) * image.shape.size_bytes()));
  }
}

void handle(const proto::ClientMessage& message) {
  if (message.has_open()) {
    const transform::ProgramPlanner planner(message.open().pipeline(), kShape, false);
    proto::Program plan;
    planner.plan(kShape, Random(0, 0, 0, 0), 0, plan);
    check_outputs(plan, planner.outputs(), message.open().pipeline().finish());
  }
  if (const proto::Render& render = message.render(); message.has_render()) {
    check_outputs(render.program(), program::validate(render.program()), render.finish());
  }
  for (const proto::Program& row : message.submit().rows()) {
    check_outputs(row, program::validate(row), message.submit().finish());
  }
  if (const proto::Describe& request = message.describe(); request.has_snapshot()) {
    dataset::restore_snapshot(request.dataset(), request.fingerprint(), request.snapshot());
  }
  if (!message.describe().has_content()) return;
  const auto refuse = [](const auto&) -> std::shared_ptr<dataset::Dataset> {
    throw ConfigError("");
  };
  dataset::Progress progress;
  const auto dataset = dataset::assemble(message.describe().dataset(), message.describe().content(),
                                         {{}, refuse}, progress);
  dataset->read_record(dataset->size() - 1, {});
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
