#include "server/program/executor.h"

#include <deque>

#include "common/fail.h"
#include "server/ops/operations.h"

namespace stoker::program {
namespace {

Erasure erasure_of(const proto::Chain::Erasure& spec, const Shape& image) {
  const proto::Box& box = spec.box();
  ops::check_box(box, image, 0);
  Erasure erasure{
      .rect = {box.left(), box.top(), box.left() + box.width(), box.top() + box.height()},
      .noise_seed = spec.values().empty() ? spec.noise_seed() | 1 : 0,
      .precedes_normalize = spec.precedes_normalize()};
  for (int channel = 0; channel < kMaxChannels && !spec.values().empty(); ++channel) {
    erasure.values[channel] = spec.values(channel % spec.values_size());
  }
  return erasure;
}

class Execution {
 public:
  void run(const proto::Program::Input& input, SourceImage& image) {
    ops::Canvas& canvas = next_canvas();
    run(input.chain(), image.begin(input, canvas), canvas);
    image.end();
  }

  std::vector<Picture> outputs;

 private:
  /// Each chain has its own, which keeps its memory from program to program.
  ops::Canvas& next_canvas() {
    thread_local std::deque<ops::Canvas> canvases;
    if (used_canvases_ == canvases.size()) canvases.emplace_back();
    return canvases[used_canvases_++];
  }

  void run(const proto::Chain& chain, int first, ops::Canvas& canvas) {
    for (int i = first; i < chain.operations_size(); ++i) ops::apply(chain.operations(i), canvas);
    // Only now is anything decoded, unless an operation has needed the pixels.
    const ImageView result = canvas.view();
    if (chain.branches().empty()) {
      outputs.push_back(
          {result, chain.has_erasure() ? erasure_of(chain.erasure(), result.shape) : Erasure()});
    }
    for (const proto::Chain& branch : chain.branches()) {
      MemoryReader shared(result);
      ops::Canvas& own = next_canvas();
      own.begin(shared);
      run(branch, 0, own);
    }
  }

  std::size_t used_canvases_ = 0;
};

}  // namespace

std::vector<Picture> execute(const proto::Program& program, std::span<SourceImage* const> images) {
  const system::StageTimer timer(system::Stage::kAugment);
  Execution execution;
  for (int i = 0; i < program.inputs_size(); ++i) {
    try {
      execution.run(program.inputs(i), *images[i]);
    } catch (const SampleError& error) {
      if (images[i]->label.empty()) throw;
      fail<SampleError>("{}: {}", images[i]->label, error.what());
    }
  }
  return std::move(execution.outputs);
}

}  // namespace stoker::program
