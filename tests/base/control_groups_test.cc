#include "base/control_groups.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "tests/support/scratch_folder.h"

namespace piazzi::internal {
namespace {

constexpr char kVersion2[] = "30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n";

GroupLimits LimitsOf(const std::map<std::string, std::string>& files) {
  const testing::ScratchFolder folder;
  const std::filesystem::path root = folder.Path("root");
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  return ReadGroupLimits(root);
}

TEST(ControlGroupsTest, ASlurmJobHasTheTightestLimitsOfItsAncestors) {
  const GroupLimits limits = LimitsOf({{"proc/self/mountinfo", kVersion2},
                                       {"proc/self/cgroup", "0::/slurm/job_7/task_0\n"},
                                       {"sys/fs/cgroup/slurm/memory.max", "9000\n"},
                                       {"sys/fs/cgroup/slurm/cpu.max", "250000 100000\n"},
                                       {"sys/fs/cgroup/slurm/job_7/memory.max", "4000\n"},
                                       {"sys/fs/cgroup/slurm/job_7/cpu.max", "max 100000\n"},
                                       {"sys/fs/cgroup/slurm/job_7/task_0/memory.max", "max\n"},
                                       {"sys/fs/cgroup/slurm/job_8/memory.max", "10\n"}});
  EXPECT_EQ(limits.memory_bytes, 4000);
  EXPECT_EQ(limits.processors, 3);
}

TEST(ControlGroupsTest, AContainerSeesItsOwnGroupAsTheTop) {
  const GroupLimits limits = LimitsOf({{"proc/self/mountinfo", kVersion2},
                                       {"proc/self/cgroup", "0::/\n"},
                                       {"sys/fs/cgroup/memory.high", "5000\n"},
                                       {"sys/fs/cgroup/cpu.max", "20000 100000\n"}});
  EXPECT_EQ(limits.memory_bytes, 5000);
  EXPECT_EQ(limits.processors, 1);
}

TEST(ControlGroupsTest, ReadsTheFirstVersionAsDockerMountsIt) {
  const GroupLimits limits =
      LimitsOf({{"proc/self/mountinfo",
                 "4 3 0:5 /docker/ab /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
                 "5 3 0:6 /docker/ab /sys/fs/cgroup/cpu,cpuacct ro - cgroup none rw,cpu,cpuacct\n"},
                {"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/ab\n3:memory:/docker/ab\n"},
                {"sys/fs/cgroup/memory/memory.limit_in_bytes", "8589934592\n"},
                {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "400000\n"},
                {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}});
  EXPECT_EQ(limits.memory_bytes, int64_t{8} << 30);
  EXPECT_EQ(limits.processors, 4);
}

TEST(ControlGroupsTest, WithoutThemThereIsNoLimit) {
  EXPECT_EQ(LimitsOf({}).memory_bytes, GroupLimits().memory_bytes);
  EXPECT_EQ(LimitsOf({{"proc/self/mountinfo", " - cgroup\n"}}).processors,
            GroupLimits().processors);
}

TEST(ControlGroupsTest, TheBudgetLeavesRoomUnlessTheCallerSetsIt) {
  EXPECT_EQ(HostMemoryBudget(0, {4000, 1}), 3000);
  EXPECT_EQ(HostMemoryBudget(3900, {4000, 1}), 3900);
  EXPECT_EQ(HostMemoryBudget(9000, {4000, 1}), 4000);
}

}  // namespace
}  // namespace piazzi::internal
