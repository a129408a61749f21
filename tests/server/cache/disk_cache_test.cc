#include "server/cache/disk_cache.h"

#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "proto/status.pb.h"
#include "tests/support/scratch.h"

namespace stoker::cache {
namespace {

constexpr std::size_t kAmpleTableBytes = 1 << 20;

std::string content_for(std::uint64_t key) {
  return std::string(key * 37 % 5000, static_cast<char>('a' + key % 26));
}

std::uint64_t spread(std::uint64_t number) { return number * 0x9e3779b97f4a7c15; }

TEST(DiskCache, ReadsVersion1) {
  const Scratch scratch;
  const DiskOptions options{scratch.path(), 1 << 20};
  std::filesystem::create_directory(DiskFolder::path_for(options));
  chmod(DiskFolder::path_for(options).c_str(), 0700);
  std::filesystem::copy(STOKER_FORMATS "/disk-cache-1", DiskFolder::path_for(options));
  DiskCache cache(options, kAmpleTableBytes);
  for (const std::uint64_t key : {0, 1, 2}) {
    const auto record = cache.read(key);
    ASSERT_TRUE(record);
    EXPECT_EQ(text_of(record->bytes()), content_for(key));
    EXPECT_EQ(record->version, 100 + key);
    EXPECT_EQ(record->sighting.device, 7);
    EXPECT_EQ(record->sighting.digest, 8);
  }
}

TEST(DiskCache, KeepsItsTableWithinItsLimit) {
  const Scratch scratch;
  constexpr std::size_t kTableBytes = 400'000;
  DiskCache cache({scratch.path(), 1 << 30}, kTableBytes);
  const auto handle = cache.open("data", 0);
  std::uint64_t count = 0;
  while (count < kTableBytes && cache.put(handle, spread(count), 1, {}, {})) ++count;
  EXPECT_GT(count, kTableBytes / 50);
  EXPECT_LE(cache.table_bytes(), kTableBytes);
  EXPECT_TRUE(cache.read(spread(count - 1)));
  proto::DiskCacheStatus status;
  cache.report(status);
  EXPECT_TRUE(status.problem().starts_with("its table of entries is full"));
}

TEST(DiskCache, AReaderWaitsForTheEntriesThatAnotherIsTakingIn) {
  using namespace std::chrono_literals;
  constexpr std::uint64_t kCount = 20'000;
  const Scratch scratch;
  const DiskOptions options{scratch.path(), 1 << 30};
  DiskCache cache(options, 8 * kAmpleTableBytes);
  DiskCache writer(options, 8 * kAmpleTableBytes);
  const auto handle = writer.open("data", 0);
  for (std::uint64_t i = 0; i < kCount; ++i) ASSERT_TRUE(writer.put(handle, spread(i), 1, {}, {}));
  std::this_thread::sleep_for(1100ms);

  const auto read_all = [&] {
    for (std::uint64_t i = kCount; i-- > 0;) {
      const auto began = std::chrono::steady_clock::now();
      // It may give up on a slow disk, but only after waiting.
      ASSERT_TRUE(cache.read(spread(i)) || std::chrono::steady_clock::now() - began >= 50ms);
    }
  };
  const std::jthread other(read_all);
  std::this_thread::sleep_for(200us);
  read_all();
}

TEST(DiskCache, GivesRightBytesOrNoneWhileSeveralFillAndEvictOneFolder) {
  const Scratch scratch;
  const DiskOptions options{scratch.path(), 1 << 20};
  std::atomic<int> hits = 0;
  const auto visit = [&](DiskCache& cache, const std::string& name, unsigned seed) {
    const auto handle = cache.open(name, 400);
    std::minstd_rand random(seed);
    for (int i = 0; i < 300; ++i) {
      const std::uint64_t key = spread(name[0] * 1000 + random() % 400);
      if (const auto record = cache.read(key)) {
        ASSERT_EQ(text_of(record->bytes()), content_for(key));
        cache.note_hit(handle, *record);
        ++hits;
      } else {
        cache.put(handle, key, 1, {}, bytes_of(content_for(key)));
      }
    }
  };
  const auto run_daemons = [&](const std::string& names) {
    for (const char name : names) {
      DiskCache cache(options, kAmpleTableBytes);
      const std::jthread other([&] { visit(cache, {name}, 1); });
      visit(cache, {name}, 2);
    }
  };
  std::thread other(run_daemons, "abcabc");
  run_daemons("badcab");
  other.join();
  EXPECT_GT(hits, 100);
  EXPECT_LE(DiskFolder(options).contents()->size_bytes, 1 << 20);
}

}  // namespace
}  // namespace stoker::cache
