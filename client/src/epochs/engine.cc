#include "client/src/epochs/engine.h"

#include <sched.h>
#include <unistd.h>

#include <charconv>

#include "client/src/connection/private_daemon.h"
#include "client/src/description/pipeline_file.h"
#include "client/src/description/sequence.h"
#include "client/src/epochs/resume_state.h"
#include "client/src/staging/host_stager.h"
#include "common/fail.h"
#include "common/mixture.h"
#include "common/samples.h"

namespace stoker {
namespace {

/// The GPU's number, if the name has one.
std::optional<int> checked_gpu(const std::string& device) {
  constexpr std::string_view kPrefix = "cuda:";
  std::optional<int> gpu;
  if (device != "cuda") {
    const char* end = device.data() + device.size();
    if (!device.starts_with(kPrefix) ||
        std::from_chars(&device[kPrefix.size()], end, gpu.emplace(-1)).ptr != end || *gpu < 0) {
      fail<ConfigError>("device is '{}', but must be 'cpu', 'cuda' or 'cuda:N'", device);
    }
  }
  if (const std::string reason = why_no_gpu(); !reason.empty()) {
    fail<ConfigError>("cannot use device '{}': {}; leave device out to get batches on the host",
                      device, reason);
  }
  if (gpu >= gpu_count()) {
    fail<ConfigError>(
        "cannot use device '{}': this process sees {} GPU(s); check "
        "CUDA_VISIBLE_DEVICES",
        device, gpu_count());
  }
  return gpu;
}

/// Empty unless it is a Mix.
proto::Mixture mixture_of(DatasetState& dataset) {
  const proto::Dataset& spec = dataset.source().dataset();
  return spec.has_mix() ? dataset.description()->mixture() : spec.python().mixture();
}

}  // namespace

Engine::Engine(std::shared_ptr<DatasetState> dataset, LoaderOptions options,
               const Sampling& sampling)
    : dataset_(std::move(dataset)),
      options_(std::move(options)),
      caller_{options_.service, Timeouts::from(options_.timeout), placement_of(options_, sampling)},
      on_gpu_(options_.device != "cpu"),
      gpu_(on_gpu_ ? checked_gpu(options_.device) : std::nullopt) {
  if (options_.threads.value_or(1) < 1) throw ConfigError("threads must be at least 1");
  if (options_.max_errors.value_or(0) < 0) throw ConfigError("max_errors cannot be negative");
  int workers = options_.threads.value_or(0);
  try {
    with_retries([&] {
      auto connection = dataset_->connect(caller_);
      daemon_ = connection->address();
      dataset_size_ = dataset_->epoch_size();
      fingerprint_ = dataset_->description()->fingerprint();
      sharding_ = plan_sharding(options_, sampling, connection->welcome(), mixture_of(*dataset_));
      size();
      workers = connection->welcome().threads();
      open_stream(std::move(connection), pipeline());
    });
  } catch (const NoPrivateDaemon& error) {
    if (!dataset_->source().dataset().has_python()) throw;
    adopt_without_daemon(*dataset_);
    proto::Welcome alone;
    alone.set_size(1);
    alone.set_host_size(1);
    sharding_ = plan_sharding(options_, sampling, alone, mixture_of(*dataset_));
    size();
    hooks().warn(fmt::format(
        "this loader runs in Python, at torch's speed, since no daemon can be started: {}",
        error.what()));
  }
  if (options_.threads > workers) {
    hooks().warn(fmt::format(
        "threads is {}, but the daemon has {} worker(s), by default one for each CPU that it may "
        "use; check srun's --cpus-per-task, mpirun's --bind-to none, or stokerd's --threads",
        *options_.threads, workers));
  }
  if (!sampling.may_be_sharded_later) warn_of_repeated_shuffle();
  progress_ = Progress(sharding_.shares_epochs);
}

void Engine::warn_of_repeated_shuffle() {
  if (const int ranks = std::exchange(sharding_.repeating_ranks, 1); ranks > 1) {
    hooks().warn(fmt::format(
        "each of the job's {} ranks shuffles and reads the whole dataset; pass distributed=True "
        "to give each its share",
        ranks));
  }
}

void Engine::set_dataset(std::shared_ptr<DatasetState> dataset,
                         std::vector<transforms::Mixer> mixers) {
  check_open();
  const auto check_mixture = [&] {
    if (mixture_of(*dataset).SerializeAsString() == sharding_.order.mixture().SerializeAsString())
      return;
    throw ConfigError("a loader's Mix keeps its sizes, weights and length; make another loader");
  };
  if (!daemon_ && dataset->source().dataset().has_python()) {
    check_mixture();
    adopt_without_daemon(*dataset);
  } else {
    daemon_ = with_retries([&] {
      auto connection = dataset->connect(caller_);
      check_mixture();
      return open_stream(std::move(connection), pipeline_of(*dataset, mixers))->address();
    });
    dataset_size_ = dataset->epoch_size();
    fingerprint_ = dataset->description()->fingerprint();
  }
  dataset_ = std::move(dataset);
  options_.batch_transform = std::move(mixers);
}

void Engine::adopt_without_daemon(const DatasetState& dataset) {
  daemon_.reset();
  dataset_size_ = dataset.source().dataset().python().size();
  if (dataset_size_ < 1) throw ConfigError("the dataset is empty");
  fingerprint_ = python_fingerprint(dataset_size_);
}

void Engine::expect_programs() {
  if (!std::exchange(expects_programs_, true)) stream_key_.clear();
}

std::int64_t Engine::size(std::optional<std::int64_t> sampled) const {
  return Schedule(sharding_.share, sampled.value_or(dataset_size_)).batches_left(0);
}

Schedule Engine::sample_by_sample() const {
  proto::Share share = sharding_.share;
  share.set_batch_size(1);
  return {share, dataset_size_};
}

std::shared_ptr<const EpochOrder> Engine::order_of(std::int64_t epoch) const {
  return computed_order(ordering().order(), epoch, dataset_size_);
}

BatchCursor Engine::next_batches(ReadIndices read_indices) const {
  BatchCursor batches(sharding_.share, dataset_size_, progress_.next_start(),
                      std::move(read_indices));
  if (batches.cursor().consumed > 0) return batches;
  for (std::int64_t left = skipped_batches_; left > 0 && batches.rows() > 0; --left) batches.step();
  return batches;
}

Engine::OpenPass Engine::begin_pass(const BatchCursor& batches, bool is_within_loop) {
  warn_of_repeated_shuffle();
  const auto resumed = progress_.resumed();
  const std::uint64_t number = progress_.begin_pass(is_within_loop);
  OpenPass pass{number, resumed, {nullptr, [this, number](void*) { progress_.end_pass(number); }}};
  if (resumed && resumed->sampled_digest &&
      resumed->sampled_digest != batches.mark().sampled_digest) {
    hooks().warn(
        "the sampler gives other indices than when the state was saved, so the rest of this epoch "
        "may repeat some samples and miss others; restore its generator or its epoch first");
  }
  if (progress_.is_stuck()) {
    hooks().warn(
        "two passes in a row were left before their end, so this sharded loader repeats its epoch; "
        "call set_epoch() before each pass");
  }
  return pass;
}

void Engine::note_batch(std::int64_t samples, std::chrono::steady_clock::time_point wait_began) {
  report_->update([&](Stats& stats) {
    ++stats.batches;
    stats.samples += samples;
    stats.wait_seconds += Seconds(std::chrono::steady_clock::now() - wait_began).count();
  });
}

proto::Pipeline Engine::ordering() const {
  proto::Pipeline ordering;
  *ordering.mutable_share() = sharding_.share;
  *ordering.mutable_order() = sharding_.order;
  ordering.mutable_order()->mutable_weights()->Assign(options_.weights.begin(),
                                                      options_.weights.end());
  return ordering;
}

std::string Engine::state() const { return write_state(fingerprint_, sharding_, progress_.mark()); }

void Engine::load_state(const std::string& json) {
  progress_.restore(read_state(json, fingerprint_, sharding_));
}

void Engine::save_pipeline(const std::filesystem::path& path) const {
  write_pipeline_file(path, pipeline(), options_.pin_memory);
}

bool Engine::rest() {
  if (*open_epochs_ > 0) return false;
  stream_.reset();
  return true;
}

void Engine::close() {
  is_closed_ = true;
  if (stream_ && !stream_mark_.is_inherited()) {
    stream_->fail(std::make_exception_ptr(ConfigError("the loader has been closed")));
  }
  stream_.reset();
  report_->give_warnings();
}

proto::Pipeline Engine::pipeline_of(const DatasetState& dataset,
                                    std::span<const transforms::Mixer> mixers) const {
  proto::Pipeline pipeline = dataset.pipeline(options_.dtype);
  describe_mixers(mixers, pipeline);
  pipeline.mutable_finish()->set_channels_last(options_.channels_last);
  pipeline.set_finish_on_device(on_gpu_);
  pipeline.set_narrow_masks(on_gpu_);
  *pipeline.mutable_order() = sharding_.order;
  *pipeline.mutable_share() = sharding_.share;
  pipeline.set_augment_seed(sharding_.augment_seed);
  pipeline.set_augment_salt(sharding_.augment_salt);
  pipeline.set_replicas(options_.replicas);
  pipeline.set_skip_damaged(options_.on_error == OnError::kSkip);
  pipeline.set_cache(static_cast<proto::CacheLevel>(options_.cache));
  pipeline.set_threads(options_.threads.value_or(0));
  pipeline.set_prefetch_factor(options_.prefetch_factor);
  return pipeline;
}

std::unique_ptr<Connection> Engine::open_stream(std::unique_ptr<Connection> connection,
                                                const proto::Pipeline& pipeline) const {
  proto::ClientMessage request;
  *request.mutable_open()->mutable_pipeline() = pipeline;
  request.mutable_open()->mutable_pipeline()->mutable_order()->mutable_weights()->Assign(
      options_.weights.begin(), options_.weights.end());
  if (cpu_set_t cpus; sched_getaffinity(0, sizeof cpus, &cpus) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &cpus)) request.mutable_open()->add_cpus(cpu);
    }
  }
  request.mutable_open()->set_pid(getpid());
  request.mutable_open()->set_program(hooks().program());
  connection->ask(request, caller_.timeouts.connect, "open a stream");
  return connection;
}

std::shared_ptr<StreamClient> Engine::stream_for(const BoundPipeline& bound) {
  const std::string& key = bound.serialized;
  if (stream_ && !stream_mark_.is_inherited() && stream_key_ == key && !stream_->has_failed())
    return stream_;
  stream_.reset();
  proto::Pipeline pipeline;
  pipeline.ParseFromString(key);
  auto connection = open_stream(bound.dataset->connect(caller_), pipeline);
  check_open();
  const Stager::Setup setup{pipeline.finish(), ring_slots(options_.prefetch_factor),
                            caller_.timeouts.batch, report_};
  stream_ =
      StreamClient::start(std::move(connection), make_stager(pipeline, setup), setup, open_epochs_);
  stream_key_ = key;
  stream_mark_ = {};
  return stream_;
}

std::shared_ptr<void> Engine::keep_streaming() {
  ++*open_epochs_;
  return {open_epochs_.get(), [count = open_epochs_](void*) { --*count; }};
}

std::shared_ptr<Stager> Engine::make_stager(const proto::Pipeline& pipeline,
                                            const Stager::Setup& setup) {
  const bool is_python = pipeline.dataset().has_python();
  if (is_python && !expects_programs_) return std::make_shared<HostStager>(setup);
  if (on_gpu_) {
    if (!gpu_) gpu_ = current_gpu();
    return make_device_stager(setup, *gpu_);
  }
  if (options_.pin_memory) {
    const std::string reason = why_no_gpu();
    if (reason.empty()) return make_pinned_stager(setup);
    if (!is_python) report_->warn_later("pin_memory has no effect: " + reason);
  }
  return std::make_shared<HostStager>(setup);
}

void Engine::note_damage(std::int64_t sample, const std::string& message) {
  if (damaged_.contains(sample)) return;
  if (options_.max_errors == std::ssize(damaged_)) {
    fail<SampleError>("{}; that is one more damaged sample than max_errors={} allows", message,
                      damaged_.size());
  }
  damaged_.insert(sample);
  report_->update([](Stats& stats) { ++stats.skipped; });
  hooks().warn("skipped a sample: " + message);
}

void Engine::note_trap(const proto::Trap& trap) {
  if (traps_met_.insert(trap.kind()).second) report_->warn_later(trap.message());
}

void Engine::check_open() const {
  if (is_closed_) throw ConfigError("the loader has been closed");
}

std::shared_ptr<void> Engine::take_turn() {
  check_open();
  if (!turn_.expired() && !stream_mark_.is_inherited()) {
    throw ConfigError("another thread is waiting on this loader; give each thread its own");
  }
  auto turn = std::make_shared<int>();
  turn_ = turn;
  return turn;
}

}  // namespace stoker
