#pragma once

// The loader behind both the C++ and the Python interface. Under Python, the GIL is its lock: that
// is released only inside waits, during which another thread may close the loader or read it.

#include <memory>
#include <set>
#include <span>
#include <string>

#include "client/src/description/dataset_state.h"
#include "client/src/epochs/batch_cursor.h"
#include "client/src/epochs/sharding.h"
#include "client/src/staging/stream_client.h"
#include "common/order.h"

namespace stoker {

class Engine {
 public:
  Engine(std::shared_ptr<DatasetState> dataset, LoaderOptions options, const Sampling& sampling);

  /// Batches in a whole epoch, of the dataset or of this many samples from a sampler.
  std::int64_t size(std::optional<std::int64_t> sampled = std::nullopt) const;
  /// The order and this rank's share of it, and nothing else.
  proto::Pipeline ordering() const;
  std::int64_t samples_per_epoch() const { return sample_by_sample().batches_left(0); }

  /// Bound passes keep their dataset. Throws, and changes nothing, if the daemon
  /// refuses the pipeline.
  void set_dataset(std::shared_ptr<DatasetState> dataset, std::vector<transforms::Mixer> mixers);
  /// Of a Mix, its length.
  std::int64_t dataset_size() const { return dataset_size_; }
  bool is_epoch_chosen() const { return progress_.is_chosen(); }
  Cursor next_start() const { return progress_.next_start(); }
  const Sharding& sharding() const { return sharding_; }
  std::int64_t next_epoch() const { return progress_.next_start().epoch; }
  /// Warns, once for each sample. Throws SampleError if that is one more than max_errors.
  void note_damage(std::int64_t sample, const std::string& message);
  /// Has the next batch warn, once for each kind.
  void note_trap(const proto::Trap& trap);

  void set_epoch(std::int64_t epoch) { progress_.set_epoch(epoch); }
  /// The augmentation of passes that are bound from now on follows from this, and not from the
  /// loader's seed and epoch.
  void set_pass_seed(std::uint64_t seed) { pass_seed_ = seed; }
  /// For a sampler whose seed is known to be the same on all ranks.
  void mix_by_order_seed() { sharding_.order.set_mixes_by_seed(sharding_.order.has_mixture()); }
  /// Each pass that would begin at its epoch's start begins after so many batches.
  void skip_batches(std::int64_t count) { skipped_batches_ = count; }
  std::string state() const;
  void load_state(const std::string& json);
  Stats stats() const { return report_->stats(); }
  void save_pipeline(const std::filesystem::path& path) const;
  /// Settles which GPU "cuda" means, unless that is settled. Otherwise the first pass does.
  int choose_gpu(int device) { return gpu_.emplace(gpu_.value_or(device)); }
  /// Gives up the stream until the next pass, unless one is open. Tells whether it has.
  bool rest();
  void close();
  /// None if no daemon could be started, which only a Python dataset can do without.
  const std::optional<DaemonAddress>& daemon() const { return daemon_; }
  /// From now on, a Python dataset's stream has batches to stage.
  void expect_programs();

  // The rest is for NativeEpoch and PythonEpoch.

  /// What an epoch makes its batches of, whatever the loader is given later.
  struct BoundPipeline {
    std::shared_ptr<DatasetState> dataset;
    std::string serialized;
    std::optional<std::uint64_t> pass_seed;
  };
  BoundPipeline bind_pipeline() const {
    return {dataset_, pipeline().SerializeAsString(), pass_seed_};
  }
  /// The open stream, or a new one if that has failed or has another pipeline.
  std::shared_ptr<StreamClient> stream_for(const BoundPipeline& bound);
  /// While this lives, the stream is not parked.
  std::shared_ptr<void> keep_streaming();
  Seconds batch_timeout() const { return caller_.timeouts.batch; }

  BatchCursor next_batches(ReadIndices read_indices) const;
  std::shared_ptr<const EpochOrder> order_of(std::int64_t epoch) const;

  /// A pass as Progress knows it. Dropping this ends the pass. It must not outlast the
  /// engine.
  struct OpenPass {
    std::uint64_t number = 0;
    /// The state that it goes on from, if that was saved within the epoch.
    std::optional<Progress::Mark> resumed;
    std::shared_ptr<void> ending;
  };
  OpenPass begin_pass(const BatchCursor& batches, bool is_within_loop);
  void advance(const OpenPass& pass, const Progress::Mark& mark) {
    progress_.advance(pass.number, mark);
  }
  void note_batch(std::int64_t samples, std::chrono::steady_clock::time_point wait_began);
  void give_warnings() { report_->give_warnings(); }

  /// This and take_turn() throw ConfigError once the loader is closed.
  void check_open() const;
  /// Held by the one thread that may wait for a batch.
  std::shared_ptr<void> take_turn();

 private:
  Schedule sample_by_sample() const;
  void warn_of_repeated_shuffle();
  void adopt_without_daemon(const DatasetState& dataset);

  /// Without the weights, which would make it costly to compare.
  proto::Pipeline pipeline() const { return pipeline_of(*dataset_, options_.batch_transform); }
  proto::Pipeline pipeline_of(const DatasetState& dataset,
                              std::span<const transforms::Mixer> mixers) const;
  std::unique_ptr<Connection> open_stream(std::unique_ptr<Connection> connection,
                                          const proto::Pipeline& pipeline) const;
  std::shared_ptr<Stager> make_stager(const proto::Pipeline& pipeline, const Stager::Setup& setup);

  std::shared_ptr<DatasetState> dataset_;
  LoaderOptions options_;
  Caller caller_;
  std::optional<DaemonAddress> daemon_;
  bool expects_programs_ = false;
  bool on_gpu_ = false;
  std::optional<int> gpu_;
  std::int64_t dataset_size_ = 0;
  std::uint64_t fingerprint_ = 0;
  Sharding sharding_;
  std::optional<std::uint64_t> pass_seed_;
  std::int64_t skipped_batches_ = 0;
  Progress progress_{false};
  std::set<std::int64_t> damaged_;
  std::set<int> traps_met_;
  std::shared_ptr<Report> report_ = std::make_shared<Report>();

  std::shared_ptr<StreamClient> stream_;
  std::string stream_key_;
  ForkMark stream_mark_;
  std::shared_ptr<std::atomic<int>> open_epochs_ = std::make_shared<std::atomic<int>>();
  /// Held by the thread that is inside a pass.
  std::weak_ptr<void> turn_;
  bool is_closed_ = false;
};

}  // namespace stoker
