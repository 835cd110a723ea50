#include "base/control_groups.h"

#include <absl/algorithm/container.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <vector>

#include "piazzi/base/internal/integer.h"

namespace piazzi::internal {
namespace {

using Fields = std::vector<std::string>;

std::vector<std::string> Lines(const std::string& path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

// A word of a file's first line, or 0 if that is not a positive number: "max" and -1 are no limit.
int64_t Number(const std::string& path, size_t position = 0) {
  const std::vector<std::string> lines = Lines(path);
  const Fields words = absl::StrSplit(lines.empty() ? "" : lines[0], ' ');
  int64_t number = 0;
  return position < words.size() && absl::SimpleAtoi(words[position], &number) && number > 0
             ? number
             : 0;
}

void Tighten(const std::string& folder, bool version_2, GroupLimits& limits) {
  // Beyond memory.high a process is not killed, but all but stopped.
  for (const char* name : {"/memory.max", "/memory.high", "/memory.limit_in_bytes"}) {
    const int64_t bytes = Number(folder + name);
    if (bytes > 0) limits.memory_bytes = std::min(limits.memory_bytes, bytes);
  }
  const int64_t quota = Number(folder + (version_2 ? "/cpu.max" : "/cpu.cfs_quota_us"));
  if (quota == 0) return;
  const int64_t period =
      version_2 ? Number(folder + "/cpu.max", 1) : Number(folder + "/cpu.cfs_period_us");
  if (period > 0) limits.processors = std::min(limits.processors, DivideUp(quota, period));
}

std::string Unescaped(const std::string& path) {
  return absl::StrReplaceAll(path, {{"\\040", " "}, {"\\134", "\\"}});
}

}  // namespace

GroupLimits ReadGroupLimits(const std::string& root) {
  GroupLimits limits;
  const std::vector<std::string> groups = Lines(root + "/proc/self/cgroup");
  for (const std::string& line : Lines(root + "/proc/self/mountinfo")) {
    // ID PARENT DEVICE TOP_GROUP FOLDER OPTIONS... - TYPE SOURCE CONTROLLERS
    if (line.find(" - cgroup") == std::string::npos) continue;
    const Fields mount = absl::StrSplit(line, ' ');
    if (mount.size() < 10) continue;
    const bool version_2 = mount.end()[-3] == "cgroup2";
    const Fields mounted = absl::StrSplit(mount.back(), ',');
    const std::string top = Unescaped(mount[3]), folder = root + Unescaped(mount[4]);
    for (const std::string& membership : groups) {
      // ID:CONTROLLERS:GROUP
      const Fields group = absl::StrSplit(membership, absl::MaxSplits(':', 2));
      if (group.size() < 3) continue;
      const Fields controllers = absl::StrSplit(group[1], ',');
      const auto serves = [&](const char* name) {
        return absl::c_linear_search(controllers, name) && absl::c_linear_search(mounted, name);
      };
      if (version_2 ? !group[1].empty() : !serves("memory") && !serves("cpu")) continue;
      // A container sees only the groups from its own down.
      absl::string_view below = group[2];
      if (top != "/" && !absl::ConsumePrefix(&below, top)) continue;
      std::string path = folder;
      Tighten(path, version_2, limits);
      for (const absl::string_view name : absl::StrSplit(below, '/', absl::SkipEmpty())) {
        Tighten(path += "/" + std::string(name), version_2, limits);
      }
    }
  }
  return limits;
}

const GroupLimits& OwnGroupLimits() {
  // Unlike the guard of a static, this is not left locked in a child that is forked meanwhile.
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static GroupLimits limits;
  pthread_once(&once, [] { limits = ReadGroupLimits(""); });
  return limits;
}

int64_t HostMemoryBudget(int64_t memory_limit, const GroupLimits& limits) {
  // Linux grants more memory than it has, and then kills the process that touches it.
  static const int64_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return memory_limit > 0 ? std::min(memory_limit, limits.memory_bytes)
                          : std::min(installed, limits.memory_bytes / 4 * 3);
}

}  // namespace piazzi::internal
