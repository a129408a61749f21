#include "server/cluster/peer_timeouts.h"

#include <gtest/gtest.h>

namespace stoker::cluster {
namespace {

using namespace std::chrono_literals;

const PeerTimeouts::Time kStart = PeerTimeouts::Time() + 1000h;

TEST(PeerTimeouts, ASilentPeerIsNotAskedUntilItAnswers) {
  PeerTimeouts timeouts(2);
  EXPECT_TRUE(timeouts.note_question(1, kStart));
  EXPECT_FALSE(timeouts.note_question(1, kStart + 3s));
  EXPECT_TRUE(timeouts.note_question(0, kStart + 3s));
  timeouts.note_answer(1, kStart);
  EXPECT_TRUE(timeouts.note_question(1, kStart + 4s));
}

TEST(PeerTimeouts, APeerThatIsAlwaysSlowCostsAFewPercent) {
  PeerTimeouts timeouts(2);
  auto now = kStart;
  PeerTimeouts::Clock::duration overdue{};
  while (now < kStart + 1000s) {
    const auto asked = now;
    now = std::min(timeouts.deadline(1, asked, now), asked + 900ms);
    for (int worker = 0; worker < 8; ++worker) timeouts.note_wait(1, asked, asked, now);
    overdue += now - asked - PeerTimeouts::kPrompt;
  }
  EXPECT_GT(overdue, PeerTimeouts::kAllowance);
  EXPECT_LT(overdue, 25s);
}

TEST(PeerTimeouts, OneOutageDoesNotMakeEveryWaitLong) {
  PeerTimeouts timeouts(2);
  timeouts.note_own_answer(kStart - 150s, kStart);
  EXPECT_LT(timeouts.deadline(1, kStart, kStart), kStart + 15s);
}

TEST(PeerTimeouts, StorageThatIsSlowForAllIsNoPeersFault) {
  PeerTimeouts timeouts(2);
  timeouts.note_own_answer(kStart - 3s, kStart);
  timeouts.note_wait(1, kStart, kStart, kStart + 4s);
  EXPECT_GT(timeouts.deadline(1, kStart + 4s, kStart + 4s), kStart + 8s);
  EXPECT_EQ(timeouts.deadline(1, kStart + 60s, kStart + 60s),
            kStart + 60s + PeerTimeouts::kPrompt + PeerTimeouts::kAllowance);
}

}  // namespace
}  // namespace stoker::cluster
