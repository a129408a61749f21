// All that the daemon does to count a batch of 128, for a sample that is decoded in so many strips.

#include <benchmark/benchmark.h>

#include "server/stream/gauges.h"

namespace stoker {
namespace {

constexpr int kRows = 128;

void count_sample(std::int64_t strips) {
  {
    const StageTimer reading(Stage::kRead);
  }
  {
    const StageTimer decoding(Stage::kDecode);
    const StageTimer augmenting(Stage::kAugment);
    thread_effort.origin = Origin::kKeptFile;
    for (std::int64_t strip = 0; thread_effort.is_timed && strip < strips; ++strip) {
      const StageTimer timer(Stage::kDecode);
    }
  }
  const StageTimer finishing(Stage::kFinish);
}

void count_batch(benchmark::State& state) {
  NodeGauges node(1);
  StreamGauges stream(node, 0, "");
  proto::Ready ready;
  ready.mutable_indices()->Resize(kRows, 0);
  for ([[maybe_unused]] auto round : state) {
    std::vector<Effort> efforts(kRows);
    for (int row = 0; row < kRows; ++row) {
      efforts[row].is_timed = row % kRowsPerTimedRow == 0;
      thread_effort = efforts[row];
      count_sample(state.range(0));
      benchmark::ClobberMemory();
      efforts[row] = thread_effort;
    }
    proto::Totals cost;
    for (const Effort& effort : efforts) book(effort, cost);
    stream.note_batch(ready, 1, cost);
  }
  state.counters["seconds_per_sample"] = {
      kRows, benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert};
}
BENCHMARK(count_batch)->Arg(2)->Arg(48);

}  // namespace
}  // namespace stoker
