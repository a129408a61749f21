#include "server/stream/read_ahead.h"

#include <gmock/gmock.h>

#include <numeric>

#include "tests/support/memory_storage.h"
#include "tests/support/running_loop.h"

namespace stoker::stream {
namespace {

class ReadAheadTest : public testing::Test {
 protected:
  ReadAheadTest() {
    files_.write("/memory/fast", "fast");
    files_.write("/memory/slow", std::string(1 << 20, 's'));
    files_.on_open = [this](const std::string& path) {
      if (path == "/memory/fast") return;
      if (++slow_opens_ == failing_open_) throw SampleError("Input/output error");
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      // The first call has to end, for the storage to be known as slow.
      eventually([&] { return slow_opens_ == 1 || !is_hung_; });
    };
  }
  ~ReadAheadTest() override { is_hung_ = false; }

  std::shared_ptr<ReadAhead::Group> queued(const std::string& path, int count) {
    const auto load = [path](int /*row*/) { return RowInputs{{cache::read_directly({path})}}; };
    auto group = read_ahead_.new_group(count, load, read_ahead_.new_budget(path));
    std::vector<int> rows(count);
    std::iota(rows.begin(), rows.end(), 0);
    read_ahead_.queue(group, rows);
    return group;
  }

  /// Waits until the readers have come to a halt.
  int settled_opens() const {
    for (int seen = -1; std::exchange(seen, slow_opens_.load()) != slow_opens_;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
    return slow_opens_;
  }

  std::atomic<int> slow_opens_ = 0;
  std::atomic<int> failing_open_ = 0;
  std::atomic<bool> is_hung_ = false;
  MemoryStorage files_;
  ReadAhead read_ahead_;
};

TEST_F(ReadAheadTest, NothingIsReadAheadUntilAReadHasBlocked) {
  const auto group = queued("/memory/slow", 10);
  EXPECT_EQ(settled_opens(), 0);
  read_ahead_.take(*group, 0);
  EXPECT_TRUE(eventually([&] { return slow_opens_ == 10; }));
  for (int row = 1; row < 10; ++row) EXPECT_EQ(read_ahead_.take(*group, row).size_bytes(), 1 << 20);
  EXPECT_EQ(slow_opens_, 10);
}

TEST_F(ReadAheadTest, ReadersStopAtTheBudgetAndAtADroppedGroup) {
  auto group = queued("/memory/slow", 200);
  read_ahead_.take(*group, 0);
  EXPECT_TRUE(eventually([&] { return slow_opens_ == 1 + 24; }));
  EXPECT_EQ(settled_opens(), 1 + 24);
  group.reset();
  EXPECT_EQ(settled_opens(), 1 + 24);
}

TEST_F(ReadAheadTest, AnErrorReachesOnlyTheRowThatHadIt) {
  failing_open_ = 3;
  const auto group = queued("/memory/slow", 6);
  int errors = 0;
  for (int row = 0; row < 6; ++row) {
    try {
      read_ahead_.take(*group, row);
    } catch (const SampleError&) {
      ++errors;
    }
  }
  EXPECT_EQ(errors, 1);
}

TEST_F(ReadAheadTest, HungStorageHoldsUpNoOtherDataset) {
  is_hung_ = true;
  const auto hung = queued("/memory/slow", 50);
  read_ahead_.take(*hung, 0);
  ASSERT_TRUE(eventually([&] { return slow_opens_ > 10; }));
  const auto done = std::make_shared<std::atomic<bool>>();
  read_ahead_.run_all(
      20, [](int) { storage::Source{"/memory/fast"}.read(); }, [done] { *done = true; }, "fast");
  EXPECT_TRUE(eventually([&] { return done->load(); }));
}

}  // namespace
}  // namespace stoker::stream
