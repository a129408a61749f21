#include "common/order.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "common/launcher.h"
#include "common/random.h"
#include "proto/pipeline.pb.h"

namespace stoker {
namespace {

TEST(Random, IsPhiloxAsNumPyHasIt) {
  Random random(1, 2, 3, 4);
  for (const std::uint64_t expected :
       {0x7c7b7f8cd8924874UL, 0xa5d5739d7699f34aUL, 0x8bd0063b46b46424UL, 0x9c6c7a2a652199caUL,
        0xded00f52e5486ee4UL}) {
    EXPECT_EQ(random.bits(), expected);
  }
}

using Samples = std::vector<std::int64_t>;

Samples epoch_of(proto::Order::Kind kind, std::int64_t size, std::int64_t epoch = 0) {
  proto::Order spec;
  spec.set_kind(kind);
  const auto order = computed_order(spec, epoch, size);
  Samples samples(size);
  for (std::int64_t position = 0; position < size; ++position) {
    samples[position] = order->sample_at(position);
  }
  return samples;
}

bool is_permutation(const Samples& samples) {
  std::vector<bool> seen(samples.size());
  for (const std::int64_t sample : samples) seen.at(sample) = true;
  return std::ranges::count(seen, false) == 0;
}

TEST(Order, TorchsShuffleIsTorchs) {
  EXPECT_EQ(epoch_of(proto::Order::TORCH_SHUFFLED, 10), (Samples{4, 1, 7, 5, 3, 9, 0, 8, 6, 2}));
}

TEST(Order, AChildShufflesThoughAThreadWasShufflingAtTheFork) {
  const Samples expected = epoch_of(proto::Order::TORCH_SHUFFLED, 10);
  const std::jthread shuffler([](const std::stop_token& stop) {
    proto::Order spec;
    spec.set_kind(proto::Order::TORCH_SHUFFLED);
    while (!stop.stop_requested()) computed_order(spec, 0, 1'000'000);
  });
  for (int round = 0; round < 20; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(10);
      _exit(epoch_of(proto::Order::TORCH_SHUFFLED, 10) == expected ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

TEST(Order, AHugeShuffleIsAPermutationThatMixesAndChangesByEpoch) {
  const std::int64_t size = kLargestShuffleTable + 12345;
  const Samples samples = epoch_of(proto::Order::SHUFFLED, size);
  EXPECT_TRUE(is_permutation(samples));
  const auto low = std::count_if(samples.begin(), samples.begin() + 10000,
                                 [&](std::int64_t sample) { return sample < size / 2; });
  EXPECT_NEAR(low, 5000, 250);
  EXPECT_FALSE(samples == epoch_of(proto::Order::SHUFFLED, size, 1));
}

TEST(Order, ANodeShuffleKeepsSamplesOnTheirNode) {
  constexpr int kWorld = 6;
  for (const std::int64_t size : {1, 2, 5, 6, 100, 101}) {
    Samples samples(size);
    for (const std::vector<int>& ranks : {std::vector{0, 2, 5}, {1, 3}, {4}}) {
      proto::Order spec;
      spec.set_kind(proto::Order::NODE_SHUFFLED);
      spec.set_world_size(kWorld);
      spec.mutable_node_ranks()->Assign(ranks.begin(), ranks.end());
      const auto order = computed_order(spec, 4, size);
      for (const int rank : ranks) {
        for (std::int64_t at = rank; at < size; at += kWorld) {
          samples[at] = order->sample_at(at);
          EXPECT_EQ(std::ranges::count(ranks, samples[at] % kWorld), 1);
        }
        EXPECT_LT(order->sample_at(size * kWorld + rank), size);
      }
    }
    EXPECT_TRUE(is_permutation(samples));
    EXPECT_TRUE(size < 100 || !std::ranges::is_sorted(samples));
  }
}

TEST(Launcher, ReadsSlurmsCountLists) {
  EXPECT_EQ(slurm_count_for_node("24(x2),3", 1), 24);
  EXPECT_EQ(slurm_count_for_node("24(x2),3", 2), 3);
  EXPECT_EQ(slurm_count_for_node("24(x2),3", 3), std::nullopt);
}

}  // namespace
}  // namespace stoker
