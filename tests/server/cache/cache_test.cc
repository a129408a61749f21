#include "server/cache/cache.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace stoker::cache {
namespace {

constexpr std::size_t kMegabyte = 1 << 20;
constexpr int kSamples = 100;

class CacheTest : public testing::Test {
 protected:
  /// These two also choose whose samples are meant from then on.
  Cache::Handle open(Tier tier) {
    first_key_ = 0;
    return cache_.open(tier, "dataset");
  }
  Cache::Handle open_other() {
    first_key_ = kSamples;
    return cache_.open(Tier::kBytes, "other");
  }

  /// Offers each sample, filled with its number.
  void offer(const Cache::Handle& tier, std::uint32_t size_bytes, int first = 0,
             int end = kSamples) {
    for (int sample = first; sample < end; ++sample) {
      if (const auto item = cache_.reserve(tier, {key_of(sample), version_, size_bytes})) {
        std::fill_n(item->data(), size_bytes, sample);
        cache_.publish(*item);
      }
      ASSERT_LE(cache_.size_bytes(), 10 * kMegabyte);
    }
  }

  std::vector<int> held(const Cache::Handle& tier) {
    std::vector<int> samples;
    for (int sample = 0; sample < kSamples; ++sample) {
      const auto item = cache_.find(tier, key_of(sample));
      if (!item || item->version != version_) continue;
      EXPECT_EQ(std::ranges::count(item->bytes(), sample), std::ssize(item->bytes()));
      samples.push_back(sample);
    }
    return samples;
  }

  std::uint64_t key_of(int sample) const { return first_key_ + sample; }

  std::uint64_t first_key_ = 0;
  std::uint64_t version_ = 1;
  std::int64_t spare_bytes_ = 1 << 30;
  Cache cache_{10 * kMegabyte, [this] { return spare_bytes_; }};
};

TEST_F(CacheTest, AdmitsUntilFullAndThenKeepsWhatItHas) {
  const auto files = open(Tier::kBytes);
  offer(files, 200'000, 30);
  const std::vector<int> first = held(files);
  EXPECT_GE(first.size(), 38U);
  offer(files, 200'000);
  EXPECT_EQ(held(files), first);
}

TEST_F(CacheTest, IndexesComeBeforeFilesAndFilesBeforePixels) {
  const auto pixels = open(Tier::kPixels);
  const auto files = open(Tier::kBytes);
  const auto indexes = open(Tier::kIndex);
  offer(pixels, 70'000);
  EXPECT_EQ(held(pixels).size(), kSamples);
  offer(files, 70'000);
  EXPECT_EQ(held(files).size(), kSamples);
  EXPECT_LT(held(pixels).size(), 50U);
  offer(indexes, 50'000);
  offer(files, 70'000);
  offer(pixels, 70'000);
  EXPECT_EQ(held(indexes).size(), kSamples);
  EXPECT_GT(held(files).size(), 40U);
  EXPECT_EQ(held(pixels).size(), 0U);
}

TEST_F(CacheTest, TellsWhatItWouldAdmitWithoutDroppingAnything) {
  const auto pixels = open(Tier::kPixels);
  const auto packed = open(Tier::kPacked);
  offer(pixels, 200'000);
  const std::size_t before = cache_.size_bytes();
  EXPECT_FALSE(cache_.would_admit(pixels, kMegabyte));
  EXPECT_TRUE(cache_.would_admit(packed, kMegabyte));
  EXPECT_FALSE(cache_.would_admit(packed, 11 * kMegabyte));
  EXPECT_EQ(cache_.size_bytes(), before);
}

TEST_F(CacheTest, AnIdleDatasetYieldsOnceAndDoesNotStrikeBackUntilTheOtherIsAbandoned) {
  offer(open(Tier::kBytes), 70'000);
  offer(open_other(), 70'000);
  offer(open(Tier::kBytes), 70'000);
  EXPECT_EQ(held(open_other()).size(), kSamples);
  for (int check = 0; check < Cache::kAbandonedChecks; ++check) cache_.tidy();
  offer(open(Tier::kBytes), 70'000);
  EXPECT_EQ(held(open(Tier::kBytes)).size(), kSamples);
}

TEST_F(CacheTest, ShrinksWhenTheMachineRunsShortWhileAHeldItemStaysWhole) {
  const auto files = open(Tier::kBytes);
  offer(files, 70'000);
  const auto last = cache_.find(files, 99);
  spare_bytes_ = -4 * static_cast<std::int64_t>(kMegabyte);
  const std::size_t before = cache_.size_bytes();
  cache_.tidy();
  EXPECT_LE(cache_.size_bytes(), before - 4 * kMegabyte);
  EXPECT_GT(held(files).size(), 20U);
  EXPECT_EQ(last->bytes().back(), 99);
}

TEST_F(CacheTest, AFullCacheRecoversFromAChangeToEveryFile) {
  const auto files = open(Tier::kBytes);
  offer(files, 200'000);
  ++version_;
  offer(files, 200'000);
  EXPECT_GE(held(files).size(), 38U);
}

TEST_F(CacheTest, DoesNotGrowIntoTheMachinesLastMemoryUntilThereIsMoreAgain) {
  const auto indexes = open(Tier::kIndex);
  spare_bytes_ = 1000;
  offer(indexes, 100);
  EXPECT_EQ(cache_.size_bytes(), 0U);
  spare_bytes_ = 1 << 30;
  for (int check = 0; check < Cache::kCalmChecks; ++check) cache_.tidy();
  offer(indexes, 100);
  EXPECT_EQ(held(indexes).size(), kSamples);
}

TEST_F(CacheTest, AnItemCountsOnlyOncePublishedAndGivesWayToANewVersion) {
  const auto files = open(Tier::kBytes);
  const auto room = cache_.reserve(files, {0, 7, 10});
  EXPECT_FALSE(cache_.find(files, 0));
  EXPECT_FALSE(cache_.reserve(files, {0, 7, 10}));
  cache_.publish(*room);
  EXPECT_EQ(cache_.find(files, 0)->version, 7U);
  offer(files, 10);
  EXPECT_EQ(cache_.find(files, 0)->version, 1U);
}

TEST_F(CacheTest, AnotherDatasetFindsTheItemsAndKeepsThemInUse) {
  offer(open(Tier::kBytes), 70'000);
  cache_.tidy();
  const std::size_t before = cache_.size_bytes();
  const auto subset = cache_.open(Tier::kBytes, "a subset");
  offer(subset, 70'000);
  EXPECT_EQ(cache_.size_bytes(), before);
  EXPECT_EQ(held(subset).size(), kSamples);
  offer(open_other(), 70'000);
  first_key_ = 0;
  EXPECT_EQ(held(subset).size(), kSamples);
}

TEST_F(CacheTest, DroppingAStaleItemLeavesItsSuccessorInAnotherGroup) {
  const auto indexes = cache_.open(Tier::kIndex, "new");
  offer(open(Tier::kIndex), 1000);
  ++version_;
  offer(indexes, 1000, 0, 5);
  const std::size_t before = cache_.size_bytes();
  cache_.give_up(before / 2);
  EXPECT_LT(cache_.size_bytes(), before);
  EXPECT_EQ(held(indexes).size(), 5U);
}

}  // namespace
}  // namespace stoker::cache
