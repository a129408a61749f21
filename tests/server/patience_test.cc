#include "server/cluster/patience.h"

#include <gtest/gtest.h>

namespace stoker {
namespace {

using namespace std::chrono_literals;

const Patience::Time kStart = Patience::Time() + 1000h;

TEST(Patience, ASilentPeerIsNotAskedUntilItAnswers) {
  Patience patience(2);
  EXPECT_TRUE(patience.note_question(1, kStart));
  EXPECT_FALSE(patience.note_question(1, kStart + 3s));
  EXPECT_TRUE(patience.note_question(0, kStart + 3s));
  patience.note_answer(1, kStart);
  EXPECT_TRUE(patience.note_question(1, kStart + 4s));
}

TEST(Patience, APeerThatIsAlwaysSlowCostsAFewPercent) {
  Patience patience(2);
  auto now = kStart;
  Patience::Clock::duration overdue{};
  while (now < kStart + 1000s) {
    const auto asked = now;
    now = std::min(patience.deadline(1, asked, now), asked + 900ms);
    for (int worker = 0; worker < 8; ++worker) patience.note_wait(1, asked, asked, now);
    overdue += now - asked - Patience::kPrompt;
  }
  EXPECT_GT(overdue, Patience::kAllowance);
  EXPECT_LT(overdue, 25s);
}

TEST(Patience, OneOutageDoesNotMakeEveryWaitLong) {
  Patience patience(2);
  patience.note_own_answer(kStart - 150s, kStart);
  EXPECT_LT(patience.deadline(1, kStart, kStart), kStart + 15s);
}

TEST(Patience, StorageThatIsSlowForAllIsNoPeersFault) {
  Patience patience(2);
  patience.note_own_answer(kStart - 3s, kStart);
  patience.note_wait(1, kStart, kStart, kStart + 4s);
  EXPECT_GT(patience.deadline(1, kStart + 4s, kStart + 4s), kStart + 8s);
  EXPECT_EQ(patience.deadline(1, kStart + 60s, kStart + 60s),
            kStart + 60s + Patience::kPrompt + Patience::kAllowance);
}

}  // namespace
}  // namespace stoker
