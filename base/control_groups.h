// The limits that Slurm, Docker, Kubernetes and systemd set through Linux's control groups.
#pragma once

#include <cstdint>
#include <limits>
#include <string>

namespace piazzi::internal {

struct GroupLimits {
  int64_t memory_bytes = std::numeric_limits<int64_t>::max();
  int64_t processors = std::numeric_limits<int>::max();  // The quota of time, rounded up.
};

// The tightest limits of this process's groups and their ancestors, in either version of the
// interface. /proc and /sys are looked for under `root`.
GroupLimits ReadGroupLimits(const std::string& root);

// Those of the real root, read once.
const GroupLimits& OwnGroupLimits();

// What a call may use for its working arrays, given ContextOptions::memory_limit. Without one, a
// quarter of a group's memory is left for the caller's data.
int64_t HostMemoryBudget(int64_t memory_limit, const GroupLimits& limits = OwnGroupLimits());

}  // namespace piazzi::internal
