// What every command that solves something is told on its command line.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "piazzi/math/loss.h"
#include "piazzi/solver/options.h"

namespace piazzi::cli {

struct Settings {
  std::string input, output, report;
  bool quiet = false;
  bool alone = false;  // Not to join the ranks of a launcher.
  ContextOptions context;
  Options options;
  Loss loss;
};

// --report, --quiet, --device, --threads, --memory-limit, --max-iterations and --time-limit. The
// input and --output are left to the command, which knows what they are.
std::vector<Flag> JobFlags(Settings& settings);

Flag LossFlag(Loss& loss);

// --loss, the planner's choices and the tolerances: for commands that solve a Problem.
std::vector<Flag> SolverFlags(Settings& settings);

}  // namespace piazzi::cli
