#include "client/cli/trial.h"

#include <atomic>
#include <future>

#include "client/src/epochs/native_epoch.h"

namespace stoker {
namespace {

using Clock = std::chrono::steady_clock;

/// One rank's batches, through the ends of epochs.
class EndlessLoader {
 public:
  explicit EndlessLoader(std::shared_ptr<Engine> engine)
      : engine_(std::move(engine)), pass_(engine_) {}

  /// Returns its number of rows.
  std::int64_t take_batch() {
    auto staged = pass_.next({.stream = StreamHandle()});
    while (!staged) {
      pass_ = NativeEpoch(engine_);
      staged = pass_.next({.stream = StreamHandle()});
    }
    std::size_t size_bytes = 0;
    for (const Array& array : staged->batch.arrays) {
      // On the way to a GPU, the ring holds a byte for each value.
      const bool is_finished_there =
          staged->batch.device >= 0 && (array.name == "image" || array.name.starts_with("view"));
      size_bytes += array.size_bytes() / (is_finished_there ? element_bytes(array.dtype) : 1);
    }
    largest_bytes_ = std::max(largest_bytes_, size_bytes);
    return std::ssize(staged->batch.indices);
  }
  std::int64_t batches_per_epoch() const { return engine_->size(); }
  std::size_t largest_bytes() const { return largest_bytes_; }

 private:
  std::shared_ptr<Engine> engine_;
  NativeEpoch pass_;
  std::size_t largest_bytes_ = 0;
};

/// How many ranks have reached each stage, so that each is timed while all the others run too.
struct RankCounts {
  const int ranks;
  std::atomic<int> warm = 0;
  std::atomic<int> done = 0;
  std::atomic<bool> is_abandoned = false;
};

double samples_per_second(EndlessLoader& loader, std::int64_t warm_up_batches, Seconds duration,
                          RankCounts& counts) {
  constexpr int kFewestBatches = 3;
  const auto run_until_all = [&](std::atomic<int>& count) {
    for (++count; count < counts.ranks && !counts.is_abandoned;) loader.take_batch();
  };
  for (std::int64_t i = 0; i < warm_up_batches; ++i) loader.take_batch();
  run_until_all(counts.warm);
  const auto began = Clock::now();
  std::int64_t samples = 0;
  for (int i = 0; i < kFewestBatches || Clock::now() - began < duration; ++i) {
    samples += loader.take_batch();
  }
  const Seconds taken = Clock::now() - began;
  run_until_all(counts.done);
  return static_cast<double>(samples) / taken.count();
}

}  // namespace

void run_trial(const Workload& work, const LoaderOptions& common, bool on_gpu, bool fills_cache,
               Seconds duration, Trial& trial) {
  LoaderOptions options = common;
  options.batch_size = trial.batch_size();
  options.prefetch_factor = trial.prefetch_factor();
  options.pin_memory = trial.pinned();
  options.world_size = trial.ranks();
  const auto dataset = work.dataset();
  std::vector<EndlessLoader> loaders;
  for (options.rank = 0; options.rank < trial.ranks(); ++*options.rank) {
    if (on_gpu) options.device = fmt::format("cuda:{}", *options.rank % std::max(gpu_count(), 1));
    loaders.emplace_back(std::make_shared<Engine>(dataset, options, Sampling()));
  }

  RankCounts counts{trial.ranks()};
  const int slots = ring_slots(trial.prefetch_factor());
  std::vector<std::future<double>> rates;
  rates.reserve(loaders.size());
  for (EndlessLoader& loader : loaders) {
    rates.push_back(std::async(std::launch::async, [&] {
      try {
        const int epochs = !fills_cache ? 0 : common.cache == Cache::kAuto ? 2 : 1;
        return samples_per_second(loader, epochs * loader.batches_per_epoch() + slots, duration,
                                  counts);
      } catch (...) {
        counts.is_abandoned = true;
        throw;
      }
    }));
  }
  for (auto& rate : rates) trial.set_samples_per_second(trial.samples_per_second() + rate.get());
  for (const EndlessLoader& loader : loaders) {
    trial.set_ring_bytes(trial.ring_bytes() + static_cast<double>(slots * loader.largest_bytes()));
  }
}

}  // namespace stoker
