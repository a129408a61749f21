#include "server/system/resources.h"

#include <gtest/gtest.h>

#include "tests/support/scratch.h"

namespace stoker::system {
namespace {

constexpr std::size_t kGigabyte = 1 << 30;

class Resources : public testing::Test {
 protected:
  Resources() {
    root_.write("proc/meminfo", "MemTotal: 268435456 kB\nMemAvailable: 134217728 kB\n");
  }

  void write_size(const std::string& name, std::size_t gigabytes,
                  const std::string& key = "") const {
    root_.write("sys/fs/cgroup/" + name, key + std::to_string(gigabytes * kGigabyte));
  }

  Scratch root_;
};

TEST_F(Resources, TheTightestCgroupCountsAndItsPageCacheIsAvailable) {
  root_.write("proc/self/cgroup", "0::/job/step\n");
  root_.write("sys/fs/cgroup/job/step/memory.max", "max");
  root_.write("sys/fs/cgroup/job/cpu.max", "50000 100000");
  write_size("job/memory.max", 16);
  write_size("job/memory.current", 11);
  write_size("job/memory.stat", 3, "inactive_file ");
  EXPECT_EQ(memory_room(root_.path()).available_bytes, 8 * kGigabyte);
  EXPECT_EQ(default_cache_bytes(root_.path()), 2 * kGigabyte);
  EXPECT_EQ(memory_room(root_.path()).spare_bytes(), 6 * kGigabyte);
  EXPECT_EQ(usable_cpus(root_.path()), 1);
}

TEST_F(Resources, OldCgroupsCountToo) {
  root_.write("proc/self/cgroup", "4:memory:/job\n");
  write_size("memory/job/memory.limit_in_bytes", 16);
  write_size("memory/job/memory.usage_in_bytes", 15);
  EXPECT_EQ(memory_room(root_.path()).spare_bytes(), -static_cast<std::int64_t>(kGigabyte));
}

TEST_F(Resources, SoDoesASlurmAllocationWithoutACgroup) {
  setenv("SLURM_MEM_PER_NODE", "4096", 1);
  EXPECT_EQ(default_cache_bytes(root_.path()), kGigabyte);
  unsetenv("SLURM_MEM_PER_NODE");
}

}  // namespace
}  // namespace stoker::system
