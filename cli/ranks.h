// Running a command on the ranks of mpirun or srun.
#pragma once

#include <functional>
#include <vector>

#include "cli/settings.h"

namespace piazzi::cli {

// --checkpoint, --checkpoint-interval, --resume and --alone.
std::vector<Flag> LongRunFlags(Settings& settings);

// Under a launcher, gives the settings a communicator, and leaves all printing and the report to
// the first rank. Then runs the body, which fails on all ranks if it does on one.
Status RunOnRanks(Settings& settings, const std::function<Status()>& body);

// Whether a launcher has started more ranks than this one.
bool HasCompany();

}  // namespace piazzi::cli
