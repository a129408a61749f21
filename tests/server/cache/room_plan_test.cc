#include "server/cache/room_plan.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace stoker::cache {
namespace {

constexpr SourceSizes kPhoto{100, true, 660};

/// Of each form, over many sources of those sizes, which are packed to 160 bytes.
std::map<Form, double> shares_for(const SourceSizes& sizes, const RoomPlan::Situation& situation,
                                  double wait_seconds = 0) {
  constexpr int kSources = 10'000;
  RoomPlan plan;
  plan.note_packing(100, 160);
  plan.note_read(std::chrono::duration<double>(wait_seconds), false);
  std::mt19937_64 keys(1);
  std::map<Form, double> shares;
  for (int i = 0; i < kSources; ++i)
    shares[plan.choose(keys(), sizes, situation).form] += 1.0 / kSources;
  return shares;
}

TEST(RoomPlan, PixelsGetOnlyWhatPackingTheRestLeaves) {
  for (const bool is_remote : {false, true}) {
    EXPECT_NEAR(shares_for(kPhoto, {160, 1, is_remote})[Form::kPacked], 1, 0.001);
    EXPECT_NEAR(shares_for(kPhoto, {285, 1, is_remote})[Form::kPixels], 0.25, 0.02);
    EXPECT_NEAR(shares_for(kPhoto, {660, 1, is_remote})[Form::kPixels], 1, 0.001);
  }
}

TEST(RoomPlan, FilesComeFirstOnlyWhereReadsAreCostly) {
  EXPECT_NEAR(shares_for(kPhoto, {90})[Form::kPacked], 1, 0.001);
  EXPECT_NEAR(shares_for(kPhoto, {90, 1, true})[Form::kFile], 0.9, 0.02);
  EXPECT_NEAR(shares_for(kPhoto, {90}, 0.005)[Form::kFile], 1, 0.001);
  EXPECT_NEAR(shares_for(kPhoto, {130, 1, true})[Form::kPacked], 0.5, 0.02);
}

TEST(RoomPlan, AFileStaysBesideItsPixelsOnlyWithRoomAndAReason) {
  RoomPlan plan;
  const RoomPlan::Situation large{.room_bytes = 760, .sources = 1e6};
  EXPECT_TRUE(plan.keeps_files(large));
  EXPECT_FALSE(plan.choose(1, kPhoto, large).keeps_file);
  EXPECT_TRUE(plan.keeps_files({.room_bytes = 760, .sources = 1e3}));
  for (const int milliseconds : {0, 0, 900})
    plan.note_read(std::chrono::milliseconds(milliseconds), false);
  EXPECT_FALSE(plan.keeps_files(large));
  plan.note_read({}, true);
  EXPECT_TRUE(plan.keeps_files(large));
  EXPECT_FALSE(plan.keeps_files({.room_bytes = 750, .sources = 1e6}));
}

TEST(RoomPlan, SmallResultsAndOtherFormatsAreNotPacked) {
  for (const SourceSizes& sizes : {SourceSizes{100, true, 180}, SourceSizes{100, false, 660}}) {
    EXPECT_NEAR(shares_for(sizes, {120})[Form::kPixels], 1, 0.001);
    auto remote = shares_for(sizes, {140, 1, true});
    EXPECT_EQ(remote[Form::kPacked], 0);
    EXPECT_NEAR(remote[Form::kPixels], 40.0 / static_cast<double>(sizes.pixel_bytes - 100), 0.02);
  }
}

TEST(RoomPlan, MoreRoomNeverGivesASourceALesserForm) {
  std::mt19937_64 keys(1);
  for (int trial = 0; trial < 400; ++trial) {
    const std::uint64_t key = keys();
    RoomPlan plan;
    Form last = Form::kNone;
    for (int room = 0; room < 800; room += 10) {
      const Form form =
          plan.choose(key, kPhoto, {static_cast<double>(room), 1, trial % 2 == 0}).form;
      ASSERT_GE(form, std::exchange(last, form));
    }
    EXPECT_EQ(last, Form::kPixels);
  }
}

}  // namespace
}  // namespace stoker::cache
