// All that the daemon does to count a batch of 128, for a sample that is decoded in so many strips.

#include <benchmark/benchmark.h>

#include "server/stream/gauges.h"

namespace stoker::stream {
namespace {

using namespace system;

constexpr int kRows = 128;

void count_sample(std::int64_t strips) {
  {
    const StageTimer reading(Stage::kRead);
  }
  {
    const StageTimer decoding(Stage::kDecode);
    const StageTimer augmenting(Stage::kAugment);
    thread_stats.origin = Origin::kCachedFile;
    for (std::int64_t strip = 0; thread_stats.is_timed && strip < strips; ++strip) {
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
    std::vector<SampleStats> statss(kRows);
    for (int row = 0; row < kRows; ++row) {
      statss[row].is_timed = row % kRowsPerTimedRow == 0;
      thread_stats = statss[row];
      count_sample(state.range(0));
      benchmark::ClobberMemory();
      statss[row] = thread_stats;
    }
    proto::Totals cost;
    for (const SampleStats& stats : statss) book(stats, cost);
    stream.note_batch(ready, 1, cost);
  }
  state.counters["seconds_per_sample"] = {
      kRows, benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert};
}
BENCHMARK(count_batch)->Arg(2)->Arg(48);

}  // namespace
}  // namespace stoker::stream
