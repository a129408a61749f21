#pragma once

// The loader behind both the C++ and the Python interface. Under Python, the GIL is its lock: that
// is released only inside waits, during which another thread may close the loader or read it.

#include <memory>
#include <set>
#include <span>
#include <string>

#include "client/src/dataset_state.h"
#include "client/src/feed.h"
#include "client/src/route.h"
#include "client/src/sharding.h"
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

  /// Passes that are bound keep the one they have. Throws, and changes nothing, if the daemon
  /// refuses the pipeline.
  void set_dataset(std::shared_ptr<DatasetState> dataset, std::vector<transforms::Mixer> mixers);
  std::int64_t dataset_size() const { return dataset_size_; }
  bool is_epoch_chosen() const { return progress_.is_chosen(); }
  Cursor next_start() const { return progress_.next_start(); }
  const Sharding& sharding() const { return sharding_; }
  std::int64_t next_epoch() const { return progress_.next_start().epoch; }
  /// Warns, once for each sample. Throws SampleError if that is one more than max_errors.
  void note_damage(std::int64_t sample, const std::string& message);

  void set_epoch(std::int64_t epoch) { progress_.set_epoch(epoch); }
  std::string state() const;
  void load_state(const std::string& json);
  Stats stats() const { return report_->stats(); }
  void save_pipeline(const std::filesystem::path& path) const;
  /// Settles which GPU "cuda" means, unless that is settled. Otherwise the first pass does.
  int choose_gpu(int device) { return gpu_.emplace(gpu_.value_or(device)); }
  void close();

 private:
  friend class EnginePass;
  friend class GuestPass;

  struct OpenPass {
    std::uint64_t number = 0;
    /// Dropping it ends the pass. It must not outlast the engine.
    std::shared_ptr<void> ending;
  };

  Schedule sample_by_sample() const;
  std::shared_ptr<const EpochOrder> order_of(std::int64_t epoch) const;
  Route next_route(Draw draw) const;
  OpenPass begin_pass(const Route& route, bool is_within_loop);
  void note_batch(std::int64_t samples, std::chrono::steady_clock::time_point wait_began);
  /// Without the weights, which would make it costly to compare.
  proto::Pipeline pipeline() const { return pipeline_of(*dataset_, options_.batch_transform); }
  proto::Pipeline pipeline_of(const DatasetState& dataset,
                              std::span<const transforms::Mixer> mixers) const;
  std::unique_ptr<Connection> open_stream(std::unique_ptr<Connection> connection,
                                          const proto::Pipeline& pipeline) const;
  /// `key` is the pipeline, serialised.
  std::shared_ptr<Feed> feed_for(const std::string& key, DatasetState& dataset);
  std::shared_ptr<Stager> make_stager(const proto::Pipeline& pipeline, const Stager::Setup& setup);
  void check_open() const;
  std::shared_ptr<void> take_turn();

  std::shared_ptr<DatasetState> dataset_;
  LoaderOptions options_;
  Caller caller_;
  bool on_gpu_ = false;
  std::optional<int> gpu_;
  std::int64_t dataset_size_ = 0;
  std::uint64_t fingerprint_ = 0;
  Sharding sharding_;
  Progress progress_{false};
  std::set<std::int64_t> damaged_;
  std::shared_ptr<Report> report_ = std::make_shared<Report>();

  std::shared_ptr<Feed> feed_;
  std::string feed_key_;
  ForkMark feed_mark_;
  /// Each unfinished pass holds a copy.
  std::shared_ptr<void> passes_ = std::make_shared<int>();
  /// Held by the thread that is inside a pass.
  std::weak_ptr<void> turn_;
  bool is_closed_ = false;
};

}  // namespace stoker
