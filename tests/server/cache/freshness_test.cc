#include "server/cache/freshness.h"

#include <gtest/gtest.h>

#include "server/storage/file_systems.h"

namespace stoker::cache {
namespace {

using namespace std::chrono_literals;

class FreshnessTest : public testing::Test {
 protected:
  /// Just before the clock wraps round.
  static Ticks at(Ticks time) { return Ticks(UINT32_MAX - 100) + time; }

  bool trusts(Ticks seen, Ticks now, std::uint64_t key = 0) {
    Sighting sighting = Sighting::of(status_, at(seen));
    return freshness_.trusts(sighting, source_, key, at(now));
  }

  storage::Status status_{storage::Kind::kFile, {100, 5, 7}, 1, 42, true};
  storage::Source source_{"/shared/a.jpg"};
  Freshness freshness_{at(1s)};
};

TEST_F(FreshnessTest, ALocalFileIsCheckedAtEachVisit) {
  status_.is_shared = false;
  EXPECT_FALSE(trusts(2s, 2s));
}

TEST_F(FreshnessTest, ASharedFileIsTrustedForFiveToTenMinutes) {
  std::uint64_t key = 1;
  for (int trial = 0; trial < 50; ++trial, key *= 0x9e3779b97f4a7c15) {
    EXPECT_TRUE(trusts(2s, 2s + 5min, key));
    EXPECT_FALSE(trusts(2s, 2s + 10min, key));
  }
}

TEST_F(FreshnessTest, NothingIsTrustedFromBeforeTheStreamOrANoticedChange) {
  EXPECT_FALSE(trusts(1s, 3s));
  freshness_.note_change(at(4s));
  EXPECT_FALSE(trusts(4s, 6s));
  EXPECT_FALSE(trusts(3s, 3s));
  EXPECT_TRUE(trusts(5s, 6s));
}

TEST_F(FreshnessTest, OneVisitInSixtyFourIsCheckedAllTheSame) {
  int checks = 0;
  for (int visit = 0; visit < 640; ++visit) checks += trusts(2s, 3s) ? 0 : 1;
  EXPECT_EQ(checks, 10);
}

TEST_F(FreshnessTest, AFileThatTheClientHasSeenChangedIsChecked) {
  source_.identity = status_.identity;
  EXPECT_TRUE(trusts(2s, 3s));
  source_.identity = {100, 5, 8};
  EXPECT_FALSE(trusts(2s, 3s));
}

TEST(FileSystems, OnlyThoseOfANetworkCountAsShared) {
  for (const char* type : {"nfs4", "lustre", "gpfs", "fuse.sshfs"})
    EXPECT_TRUE(storage::is_shared_type(type));
  for (const char* type : {"ext4", "overlay", "fuseblk", "fuse.fuse-overlayfs", ""}) {
    EXPECT_FALSE(storage::is_shared_type(type));
  }
  EXPECT_FALSE(storage::status_of("/proc/self/status").is_shared);
}

}  // namespace
}  // namespace stoker::cache
