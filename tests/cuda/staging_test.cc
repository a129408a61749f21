// The real staging code and a real daemon, on the CUDA double.

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <deque>
#include <thread>

#include <fstream>
#include <future>
#include <random>
#include "client/cuda/fence.h"
#include "client/src/epochs/native_epoch.h"
#include "tests/cuda/double.h"
#include "tests/support/noise_dataset.h"

namespace stoker {
namespace {

namespace T = transforms;
namespace gpu = cuda_double;

/// The test makes its stream before the loader makes its two.
constexpr int kTrainer = 1;
constexpr int kCopy = 2;
constexpr int kFinish = 3;
using Wait = std::pair<int, int>;
constexpr std::array kWaits{Wait{kCopy, kFinish}, Wait{kFinish, kCopy}, Wait{kFinish, kTrainer},
                            Wait{kTrainer, kFinish}};

/// As PyTorch's: memory that is dropped is at once given out again, for use in the stream's order.
class CachingAllocator {
 public:
  ~CachingAllocator() {
    for (const auto& [size_bytes, data] : free_) cudaFree(data);
  }

  std::shared_ptr<void> operator()(const ArrayLayout& layout) {
    void* data = nullptr;
    if (const auto block = free_.extract(layout.size_bytes())) {
      data = block.mapped();
    } else {
      cudaMalloc(&data, layout.size_bytes());
    }
    return {data, [this, size_bytes = layout.size_bytes()](void* dropped) {
              free_.emplace(size_bytes, dropped);
            }};
  }

 private:
  std::multimap<std::size_t, void*> free_;
};

enum class StagingPath : std::uint8_t { kOwnPool, kFramework, kDlpack, kPinnedHost };

/// Never waits for its GPU. It queues a read of each batch, and drops the batch at once.
class Trainer {
 public:
  Trainer(const Dataset& data, LoaderOptions options, StagingPath route,
          const gpu::Behaviour& behaviour) {
    gpu::reset(behaviour);
    cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking);
    options.pin_memory = route == StagingPath::kPinnedHost;
    if (options.device == "cpu" && !options.pin_memory) options.device = "cuda";
    engine_ = std::make_shared<Engine>(DatasetState::of(data), options, Sampling{});
    if (route == StagingPath::kOwnPool || route == StagingPath::kFramework)
      consumer_.stream = stream_;
    if (route == StagingPath::kFramework) consumer_.allocate = std::ref(allocator_);
  }
  ~Trainer() { gpu::drain(); }

  Engine& engine() { return *engine_; }
  cudaStream_t stream() const { return stream_; }

  void train(int most_steps = 1000, const std::function<void()>& after_step = [] {}) {
    NativeEpoch pass(engine_);
    for (int step = 0; step < most_steps; ++step) {
      auto staged = pass.next(consumer_);
      if (!staged) break;
      if (!consumer_.stream && staged->order_before) staged->order_before(stream_);
      for (const Array& array : staged->batch.arrays) {
        cudaMemcpyAsync(seen_.emplace_back(array.size_bytes(), '\0').data(), array.data.get(),
                        array.size_bytes(), cudaMemcpyDefault, stream_);
      }
      staged.reset();
      after_step();
    }
  }

  std::vector<std::string> take_seen() {
    gpu::drain();
    const std::deque<std::string> seen = std::exchange(seen_, {});
    return {seen.begin(), seen.end()};
  }

 private:
  CachingAllocator allocator_;
  cudaStream_t stream_ = nullptr;
  std::shared_ptr<Engine> engine_;
  Consumer consumer_;
  std::deque<std::string> seen_;
};

class Staging : public testing::Test {
 protected:
  Staging() {
    hooks().warn = [this](const std::string& warning) { warnings_.push_back(warning); };
    Loader on_host(data_, options_);
    expected_ = bytes_of_pass(on_host);
  }

  /// A loader's memory is freed behind the fence, which must not happen in the next test.
  ~Staging() override {
    Fence fence;
    fence.close();
    auto marker = std::make_shared<int>();
    const std::weak_ptr<int> watch = marker;
    fence.defer(std::move(marker));
    EXPECT_TRUE(poll_for(Seconds(20), [&] { return watch.expired(); }));
  }

  bool is_right(StagingPath route, const gpu::Behaviour& behaviour) {
    Trainer trainer(data_, options_, route, behaviour);
    trainer.train();
    return trainer.take_seen() == expected_;
  }

  bool ever_goes_wrong(StagingPath route, gpu::Behaviour behaviour) {
    for (behaviour.seed = 0; behaviour.seed < 60; ++behaviour.seed) {
      behaviour.starved_stream = 1 + static_cast<int>(behaviour.seed % 3);
      if (!is_right(route, behaviour)) return true;
    }
    return false;
  }

  Scratch scratch_;
  Idx data_ = noise_dataset(scratch_, 99, 73, {T::ToTensor{}, T::Normalize{{0.4F}, {0.3F}}});
  LoaderOptions options_{.batch_size = 4, .shuffle = Shuffle::kGlobal};
  std::vector<std::string> expected_;
  std::vector<std::string> warnings_;
};

TEST_F(Staging, EveryRouteGivesTheHostsBytesWhicheverStreamIsLate) {
  for (const StagingPath route : {StagingPath::kOwnPool, StagingPath::kFramework,
                                  StagingPath::kDlpack, StagingPath::kPinnedHost}) {
    for (unsigned seed = 0; seed < 12; ++seed) {
      EXPECT_TRUE(is_right(route, {seed, static_cast<int>(seed % 4)}))
          << "route " << static_cast<int>(route) << ", seed " << seed;
      EXPECT_EQ(gpu::record().pageable_copies, 0);
    }
  }
  EXPECT_THAT(warnings_, testing::IsEmpty());
}

TEST_F(Staging, ErasingMixingAndViewsGiveTheHostsBytes) {
  const T::Compose erasing{T::Grayscale{3}, T::ToTensor{}, T::RandomErasing{.value = {}},
                           T::Normalize{{0.4F, 0.5F, 0.6F}, {0.3F}}};
  const T::Views views{{{T::RandomCrop{{31, 17}}}, {T::RandomCrop{{5, 9}}}}};
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBfloat16}) {
    for (const bool has_views : {false, true}) {
      T::Compose steps = erasing;
      steps.insert(steps.begin(), has_views ? T::Transform(views) : T::CenterCrop{{40, 33}});
      data_.set_transform(steps);
      options_.dtype = dtype;
      options_.channels_last = dtype == DType::kFloat16;
      options_.batch_transform.clear();
      if (!has_views) options_.batch_transform = {T::MixUp{1, 10}, T::CutMix{1, 10}};
      Loader on_host(data_, options_);
      expected_ = bytes_of_pass(on_host);
      EXPECT_TRUE(is_right(StagingPath::kFramework, {})) << dtype_name(dtype) << has_views;
    }
  }
}

TEST_F(Staging, EachOfItsEventWaitsIsNeeded) {
  for (const StagingPath route : {StagingPath::kOwnPool, StagingPath::kFramework}) {
    ASSERT_TRUE(is_right(route, {}));
    ASSERT_THAT(gpu::record().waits, testing::UnorderedElementsAreArray(kWaits));
    for (const Wait& wait : kWaits) {
      EXPECT_TRUE(ever_goes_wrong(route, {.ignored_waits = wait}))
          << wait.first << " for " << wait.second;
    }
  }
}

TEST_F(Staging, SoIsHoldingASlotUntilItsCopyHasCompleted) {
  options_.prefetch_factor = 1;
  EXPECT_TRUE(ever_goes_wrong(StagingPath::kOwnPool, {.events_seem_complete = true}));
}

TEST_F(Staging, SoIsTheFenceForMemoryOnUnknownStreams) {
  EXPECT_TRUE(ever_goes_wrong(StagingPath::kPinnedHost, {.synchronizing_does_nothing = true}));
  EXPECT_TRUE(ever_goes_wrong(StagingPath::kDlpack, {.synchronizing_does_nothing = true}));
}

TEST_F(Staging, TheSteadyStateNeitherAllocatesNorSynchronises) {
  Trainer trainer(data_, options_, StagingPath::kOwnPool, {.starved_stream = kTrainer});
  trainer.train();
  trainer.train();
  const gpu::Record before = gpu::record();
  trainer.train();
  trainer.train();
  EXPECT_EQ(gpu::record().allocations, before.allocations);
  EXPECT_EQ(gpu::record().synchronizations, before.synchronizations);

  const Stats stats = trainer.engine().stats();
  EXPECT_TRUE(stats.pinned);
  EXPECT_GT(stats.copy_seconds, 0);
  EXPECT_GT(stats.copy_bytes_per_second, 0);
}

TEST_F(Staging, TheFenceNeverBlocksTheTrainersThread) {
  Trainer trainer(data_, options_, StagingPath::kPinnedHost, {.starved_stream = kTrainer});
  trainer.train();
  EXPECT_GT(gpu::record().synchronizations, 0);
  EXPECT_EQ(gpu::record().trainer_synchronizations, 0);
}

TEST_F(Staging, TheNextBatchIsFinishedWhileTheTrainerIsAway) {
  gpu::reset({});
  std::vector<const char*> offered;
  CachingAllocator allocator;
  options_.device = "cuda";
  NativeEpoch pass(std::make_shared<Engine>(DatasetState::of(data_), options_, Sampling{}));
  const auto first = pass.next({nullptr, [&](const ArrayLayout& layout) {
                                  auto memory = allocator(layout);
                                  offered.push_back(static_cast<char*>(memory.get()));
                                  return memory;
                                }});
  ASSERT_EQ(offered.size(), 4U);
  std::string second(expected_[2].size(), '\0');
  EXPECT_TRUE(poll_for(Seconds(20), [&] {
    cudaMemcpyAsync(second.data(), offered[2], second.size(), cudaMemcpyDefault, nullptr);
    gpu::drain();
    return second == expected_[2];
  }));
}

TEST_F(Staging, AbandonedPassesLeaveNothingInALaterOne) {
  for (unsigned seed = 0; seed < 9; ++seed) {
    Trainer trainer(data_, options_, StagingPath::kFramework,
                    {seed, 1 + static_cast<int>(seed % 3)});
    for (const int steps : {1, 3, 24, 2}) trainer.train(steps);
    trainer.take_seen();
    trainer.engine().set_epoch(0);
    trainer.train();
    EXPECT_TRUE(trainer.take_seen() == expected_) << seed;
  }
}

TEST_F(Staging, WaitsNeverNestSinceEachReleasesPythonsLock) {
  int depth = 0;
  const auto plain = std::exchange(hooks().block, [&](const std::function<void()>& call) {
    EXPECT_EQ(++depth, 1);
    call();
    --depth;
  });
  gpu::reset({});
  options_.pin_memory = true;
  Loader loader(data_, options_);
  std::vector<Batch> kept;
  for (Batch& batch : loader) {
    // With the ring's slots held, these are copies, and too many then wait behind the fence.
    if (kept.size() == 20) kept.resize(3);
    kept.push_back(std::move(batch));
  }
  EXPECT_GT(loader.stats().host_copies, 20);
  hooks().block = plain;
}

TEST_F(Staging, FailedPinningWarnsAndWorks) {
  EXPECT_TRUE(is_right(StagingPath::kOwnPool, {.starved_stream = kCopy, .pinning_fails = true}));
  EXPECT_THAT(warnings_, testing::ElementsAre(testing::HasSubstr("cannot pin")));
}

TEST_F(Staging, OnlyTheChosenOfTheVisibleGpusGetsAContext) {
  for (const StagingPath route :
       {StagingPath::kOwnPool, StagingPath::kDlpack, StagingPath::kPinnedHost}) {
    gpu::reset({});
    // Like Stoker's own threads, this one starts out on GPU 0 with no context.
    std::thread([&] {
      options_.pin_memory = route == StagingPath::kPinnedHost;
      options_.device = options_.pin_memory ? "cpu" : "cuda:1";
      if (options_.pin_memory) cudaSetDevice(1);
      Consumer consumer;
      if (route == StagingPath::kOwnPool) consumer.stream = nullptr;
      NativeEpoch pass(std::make_shared<Engine>(DatasetState::of(data_), options_, Sampling{}));
      while (pass.next(consumer)) continue;
    }).join();
    EXPECT_THAT(gpu::record().gpus_used, testing::ElementsAre(1)) << static_cast<int>(route);
  }
  EXPECT_THROW(Loader(data_, {.device = "cuda:2"}), ConfigError);
}

TEST_F(Staging, TheFenceSleepsWhileItWaitsOnOldAndNewDrivers) {
  for (const bool is_new : {false, true}) {
    EXPECT_TRUE(is_right(StagingPath::kPinnedHost,
                         {.starved_stream = kTrainer, .has_context_events = is_new}));
    EXPECT_GT(gpu::record().synchronizations, 0);
    EXPECT_EQ(gpu::record().spinning_synchronizations, 0);
    unsigned flags = ~0U;
    cudaGetDeviceFlags(&flags);
    EXPECT_EQ(flags, cudaDeviceScheduleAuto);
  }
}

TEST_F(Staging, AnIdleLoaderLeavesTheGpuAlone) {
  Trainer trainer(data_, options_, StagingPath::kFramework, {});
  trainer.train();
  trainer.take_seen();
  // Long enough for the stream to be parked.
  std::this_thread::sleep_for(std::chrono::milliseconds(11'500));
  trainer.engine().set_epoch(0);
  trainer.train();
  EXPECT_EQ(gpu::record().unregistrations, 0);
  EXPECT_EQ(gpu::record().synchronizations, 0);
  EXPECT_TRUE(trainer.take_seen() == expected_);
}

TEST_F(Staging, ClosingGivesUpOnAGpuThatHangs) {
  options_.timeout = Seconds(1);
  for (const StagingPath route :
       {StagingPath::kOwnPool, StagingPath::kFramework, StagingPath::kPinnedHost}) {
    Trainer trainer(data_, options_, route, {});
    trainer.train(3);
    warnings_.clear();
    auto kernel = gpu::launch_endless_kernel(nullptr);
    auto closing = std::async(std::launch::async, [&] { trainer.engine().close(); });
    EXPECT_EQ(closing.wait_for(Seconds(20)), std::future_status::ready);
    kernel.reset();
    closing.get();
    EXPECT_THAT(warnings_, testing::ElementsAre(testing::HasSubstr("GPU did not finish")));
  }
}

TEST_F(Staging, ClosingGivesUpOnAnUnpinnedCopyThatHangs) {
  options_.timeout = Seconds(1);
  Trainer trainer(data_, options_, StagingPath::kOwnPool, {.pinning_fails = true});
  auto kernel = gpu::launch_endless_kernel(trainer.stream());
  EXPECT_THROW(trainer.train(), ServiceError);
  auto closing = std::async(std::launch::async, [&] { trainer.engine().close(); });
  EXPECT_EQ(closing.wait_for(Seconds(20)), std::future_status::ready);
  kernel.reset();
  closing.get();
  // What was given up on must not be at work in the next test.
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
}

TEST_F(Staging, ClosingFreesWhatWasPinned) {
  for (const StagingPath route : {StagingPath::kFramework, StagingPath::kPinnedHost}) {
    Trainer trainer(data_, options_, route, {});
    trainer.train(3);
    trainer.engine().close();
    EXPECT_EQ(gpu::record().unregistrations, 1);
  }
}

TEST_F(Staging, MasksCrossAsBytes) {
  constexpr int kSamples = 8;
  constexpr int kSide = 40;
  std::minstd_rand random;
  for (const char* kind : {"photos", "masks"}) {
    std::filesystem::create_directory(scratch_.path() / kind);
    for (int sample = 0; sample < kSamples; ++sample) {
      std::ofstream file(scratch_.path() / kind / (std::to_string(sample) + ".pgm"));
      file << "P5 " << kSide << " " << kSide << " 255\n";
      for (int i = 0; i < kSide * kSide; ++i) file.put(static_cast<char>(random() >> 8));
    }
  }
  const SegmentationFolder data(scratch_.path() / "photos", scratch_.path() / "masks",
                                {T::ToTensor{}});
  options_.prefetch_factor = 1;
  Loader on_host(data, options_);
  Trainer trainer(data, options_, StagingPath::kFramework, {});
  trainer.train();
  EXPECT_TRUE(trainer.take_seen() == bytes_of_pass(on_host));
  // Three channels and the mask, of this epoch and what is prefetched of the next.
  EXPECT_LE(gpu::record().bytes_to_gpu, 5U * (kSamples + 3 * 4) * kSide * kSide);
  EXPECT_EQ(gpu::record().bytes_to_gpu % (4 * 4 * kSide * kSide), 0U);
}

TEST_F(Staging, ABatchWithALargeClassNumberCrossesWhole) {
  for (int sample = 0; sample < 24; ++sample) {
    const std::string name = std::to_string(sample) + ".pgm";
    scratch_.write("photos/" + name, "P2 2 1 255 1 2");
    scratch_.write("masks/" + name, sample % 9 == 3 ? "P2 2 1 65535 300 7" : "P2 2 1 255 200 7");
  }
  const SegmentationFolder data(scratch_.path() / "photos", scratch_.path() / "masks",
                                {T::Pad{{1}}});
  Loader on_host(data, options_);
  Trainer trainer(data, options_, StagingPath::kFramework, {});
  trainer.train();
  EXPECT_TRUE(trainer.take_seen() == bytes_of_pass(on_host));
}

TEST_F(Staging, AGraphCaptureBetweenStepsIsNotDisturbed) {
  Trainer trainer(data_, options_, StagingPath::kFramework, {.starved_stream = kCopy});
  trainer.train(1000, [] {
    gpu::set_capturing(true);
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
    gpu::set_capturing(false);
  });
  EXPECT_EQ(gpu::record().capture_violations, 0);
}

TEST_F(Staging, AForkedChildLeavesTheGpuAlone) {
  auto trainer =
      std::make_unique<Trainer>(data_, options_, StagingPath::kOwnPool, gpu::Behaviour{});
  trainer->train(1000, [&] {
    const pid_t child = fork();
    if (child == 0) {
      trainer->engine().close();
      _exit(why_no_gpu().find("forked") == std::string::npos ? 1 : 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  });
  EXPECT_TRUE(trainer->take_seen() == expected_);
}

}  // namespace
}  // namespace stoker
