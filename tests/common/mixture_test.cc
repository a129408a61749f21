#include "common/mixture.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "proto/pipeline.pb.h"

namespace stoker {
namespace {

std::shared_ptr<const EpochOrder> mixed_epoch(const proto::Mixture& mixture, std::int64_t epoch,
                                              std::uint64_t seed = 1) {
  proto::Order order;
  order.set_kind(proto::Order::MIXED);
  order.set_seed(seed);
  *order.mutable_mixture() = mixture;
  return with_mixture(computed_order(order, epoch, epoch_size(mixture, 0)), order, epoch);
}

TEST(Mixture, KeepsTheProportionsAndUsesEachDatasetUpInTurn) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<std::int64_t> sizes(1 + random() % 6);
    std::vector<double> weights;
    std::vector<int> owners;
    for (std::int64_t& size : sizes) {
      size = 1 + static_cast<int>(random() % 40);
      owners.insert(owners.end(), size, static_cast<int>(weights.size()));
      weights.push_back(static_cast<double>(random() % 9) + (weights.empty() ? 0.3 : 0));
    }
    const std::int64_t length = 1 + static_cast<int>(random() % 150);
    const proto::Mixture mixture = apportion(sizes, weights, length);
    std::vector<std::vector<int>> uses;
    uses.reserve(sizes.size());
    for (const std::int64_t size : sizes) uses.emplace_back(size);
    for (int epoch = 0; epoch < 4; ++epoch) {
      const auto order = mixed_epoch(mixture, epoch, trial);
      std::vector<double> counts(sizes.size());
      for (std::int64_t position = 0; position < length; ++position) {
        const std::int64_t sample = order->sample_at(position);
        const int owner = owners.at(sample);
        ++counts[owner];
        const int used =
            ++uses[owner][sample - (std::ranges::find(owners, owner) - owners.begin())];
        ASSERT_LE(used, std::ranges::min(uses[owner]) + 1);
      }
      const double total = std::reduce(weights.begin(), weights.end());
      for (std::size_t i = 0; i < sizes.size(); ++i) {
        ASSERT_LT(std::abs(counts[i] - weights[i] / total * static_cast<double>(length)), 1);
      }
    }
  }
}

TEST(Mixture, GivesEveryRankAndEveryStretchItsShare) {
  constexpr std::int64_t kHalf = std::int64_t{1} << 39;
  const auto order =
      mixed_epoch(apportion(std::vector{kHalf, kHalf}, std::vector{1.0, 1.0}, {}), 7);
  for (const std::int64_t ranks : {1, 2, 8}) {
    int seconds = 0;
    for (std::int64_t step = 0; step < 4000; ++step)
      seconds += order->sample_at(kHalf + step * ranks) >= kHalf ? 1 : 0;
    EXPECT_NEAR(seconds, 2000, 130) << ranks;
  }
}

TEST(Mixture, StaysAsResumeStatesKnowIt) {
  const auto order = mixed_epoch(
      apportion(std::vector<std::int64_t>{50, 7, 1000}, std::vector{2.0, 1.0, 1.0}, 12), 3);
  std::vector<std::int64_t> samples(12);
  for (int position = 0; position < 12; ++position) samples[position] = order->sample_at(position);
  EXPECT_EQ(samples, (std::vector<std::int64_t>{13, 8, 52, 48, 921, 674, 15, 53, 46, 54, 31, 591}));
}

}  // namespace
}  // namespace stoker
